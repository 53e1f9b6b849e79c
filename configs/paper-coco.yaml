# LSTNet's sizes and schedule for COCO, from the paper (not run by us)
# Give it Karpathy's split and the paper's ResNeXt-101 grid features:
#   keras-caption train --config paper-coco --data dataset_coco.json --features grids.hdf5
# The paper reports test CIDEr 134.8 and BLEU-4 40.3. We have no score or time of our own.
extends: null
model: lstnet
data: dataset_coco.json
features:
  backbone: resnet50  # The nearest that we have to the paper's. --features replaces it.
architecture:
  width: 512
  heads: 8
  hidden_width: 2048
  encoder_layers: 3
  decoder_layers: 3
  dropout: 0.1
text:
  min_count: 5
augmentation:  # The paper gives no amounts. These are close to those of the authors' code.
  crop: 0.71
  rotation: 30
  window_probability: 0.3
cross_entropy:
  epochs: 18
  batch_size: 10  # 50 captions
  learning_rate: 1e-4
  schedule: constant
  warmup_epochs: 4
  milestones: {10: 2e-5, 12: 4e-6}
  clip_norm: 0
scst:
  epochs: 42
  batch_size: 20  # 100 captions
  learning_rate: 5e-6
  schedule: constant
  # The paper's epochs 35, 40, 45 and 50, less the 18 of cross-entropy.
  milestones: {17: 2.5e-6, 22: 5e-7, 27: 2.5e-7, 32: 5e-8}
  clip_norm: 0
  candidates: beam
  count: 5
  baseline: mean
  cider_weight: 1
  bleu_weight: 1
  count_end: false  # Comparable with the paper, at the price of endings such as "with a".
decoding:
  beam_size: 5
  max_length: 20
