# The merge paper's setup on Flickr8k
# The paper gives the backbone, the optimizer and the vocabulary. The widths are those of public
# merge models. The epochs, batch size and greedy search are our choice.
# It takes 36 minutes on two Zen 3 cores, after extraction. Its scores are in docs/papers.md.
extends: null
model: merge-attn-after
data: flickr8k
architecture:
  image_width: 128
  embedding_width: 128
  text_units: 256
  text_width: 128
  merge_units: 512
features:
  backbone: resnet50
text:
  min_count: 1
  max_length: 40
cross_entropy:
  epochs: 8  # Of 20, the one with the lowest validation loss.
  batch_size: 20
  optimizer: rmsprop
  learning_rate: 1e-3
  betas: [0.9, 0.98]  # The first is rho. RMSprop has no use for the second.
  schedule: constant
  clip_norm: 0
scst:
  epochs: 0
decoding:
  method: greedy
  max_length: 40
