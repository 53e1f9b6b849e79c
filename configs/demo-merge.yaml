# What the merge models get on the demo data
extends: null
architecture:
  image_width: 128
  embedding_width: 32
  text_units: 64
  text_width: 64
  merge_units: 128
  rescale_attention: true
cross_entropy:
  epochs: 12
  learning_rate: 1e-2
  warmup_epochs: 0.5
scst:
  epochs: 1
  learning_rate: 2e-4
runtime:
  precision: float32  # At this size, casting costs more than half precision saves.
