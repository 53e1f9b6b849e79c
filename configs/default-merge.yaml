# What the merge models get with no recipe: for a few thousand images on a laptop
extends: null
architecture:
  image_width: 256
  merge_units: 256
  dropout: 0.3
cross_entropy:
  epochs: 8
  learning_rate: 2e-3
  warmup_epochs: 0.3
  weight_decay: 0.05
  patience: 3
scst:
  epochs: 1
  learning_rate: 1e-4
