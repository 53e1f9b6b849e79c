# What lstnet and transformer get on the demo data
extends: null
architecture:
  width: 64
  heads: 4
  hidden_width: 128
  decoder_layers: 2
  dropout: 0.05
  lsa_depthwise: true
cross_entropy:
  epochs: 8
  learning_rate: 2e-3
  warmup_epochs: 0.5
scst:
  epochs: 1
  learning_rate: 1e-4
runtime:
  precision: float32  # At this size, casting costs more than half precision saves.
