format_version: 1
extends: null
model: merge-lstm
architecture:
  image_width: 4
  merge_units: 4
  embedding_range: 1.0
  dropout: 0.2
  rescale_attention: true
  embedding_width: 4
  text_units: 4
  text_width: 4
  placement: none
init_from: null
seed: 0
select_by: cider
refit: false
data:
  format: null
  split_lists: null
  image_column: null
  caption_columns: null
  split_column: null
  delimiter: null
  encoding: null
  sidecar_extension: null
  sidecar_captions: null
  markup: null
  source: data
  images: null
  limit: 24
  style: null
sources: []
features:
  backbone: patches
  grid: 2
  pooled: false
  precision: float32
  file: null
  trainable_blocks: 0
  learning_rate_scale: 0.1
text:
  mode: auto
  as_written: false
  vocabulary: null
  min_count: null
  max_length: 12
  embeddings: null
augmentation:
  mirror: false
  crop: 1.0
  rotation: 0.0
  window_probability: 1.0
  channel_dropout: 0.0
cross_entropy:
  epochs: 12
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.03
  schedule: cosine
  warmup_epochs: 0.1
  milestones: {}
  weight_decay: 0.05
  betas:
  - 0.9
  - 0.98
  clip_norm: 1.0
  averaging: 0.0
  patience: 3
  label_smoothing: 0.0
  captions_per_image: 5
scst:
  epochs: 0
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.003
  schedule: cosine
  warmup_epochs: 0.0
  milestones: {}
  weight_decay: 0.0
  betas:
  - 0.9
  - 0.98
  clip_norm: 1.0
  averaging: 0.0
  patience: 0
  candidates: weighted-beam
  count: 3
  temperature: 1.0
  dropout: false
  baseline: mean
  cider_weight: 1.0
  bleu_weight: 0.0
  count_end: true
decoding:
  method: beam
  beam_size: 3
  n_best: 1
  max_length: null
  min_length: 6
  length_penalty: 0.5
  no_repeat_ngram: 0
  no_repeat_phrase: 0
  temperature: 1.0
  top_k: 0
  top_p: 1.0
  seed: 0
  style: null
  prefix: ''
  ban: []
scoring:
  metrics:
  - BLEU-4
  - CIDEr
  test: true
runtime:
  precision: float32
  xla: false
  strategy: auto
  accumulation: 1
  checkpoint_minutes: 3.0
objects: {}
