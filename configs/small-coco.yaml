# A small LSTNet on 49,296 of COCO's photographs, for studies that need many runs
# Run it in a clone, with COCO's train2014, val2014 and annotations unpacked in coco/.
# A run takes 3 to 4 minutes on two Zen 3 cores, after extraction. See docs/papers.md.
model: lstnet
data:
  source: coco
  split_lists: configs/coco48k
features:
  backbone: resnet50  # A convolutional grid, as in the paper.
architecture:
  width: 64
  hidden_width: 256
  decoder_layers: 2
  dropout: 0  # It sees each image once, so it cannot overfit.
text:
  min_count: 20
augmentation:
  channel_dropout: 0
cross_entropy:
  epochs: 1
  batch_size: 64
  optimizer: muon
  learning_rate: 1e-2
  warmup_epochs: 0.05
  label_smoothing: 0
  averaging: 0.95
scst:
  epochs: 0
scoring:
  metrics: [BLEU-1, BLEU-4, ROUGE-L, CIDEr]
