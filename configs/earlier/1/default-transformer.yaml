# The first release's default. A run that was started with it resumes with it.
extends: null
architecture:
  width: 256
  heads: 4
  hidden_width: 1024
  dropout: 0.15
  tie_embeddings: true
  lsa_depthwise: true
cross_entropy:
  epochs: 6
  learning_rate: 8e-4
  warmup_epochs: 0.5
  weight_decay: 0.05
  label_smoothing: 0.1
  patience: 3
scst:
  epochs: 2
  learning_rate: 7e-5
  averaging: 0.998
decoding:
  length_penalty: 0.5
