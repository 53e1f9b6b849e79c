# What the merge models get with no recipe: for a few thousand images on a laptop
# The study `merge-flickr8k` states its time.
extends: null
architecture:
  image_width: 256
  merge_units: 256
  embedding_range: 1
  dropout: 0.2
  rescale_attention: true
cross_entropy:
  epochs: 5
  learning_rate: 4e-3
  warmup_epochs: 0.1
  weight_decay: 0.05
  patience: 3
scst:
  epochs: 1
  learning_rate: 3e-4
  candidates: weighted-beam
  dropout: false
  bleu_weight: 0
decoding:
  length_penalty: 0.5
