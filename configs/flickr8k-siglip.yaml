# lstnet on SigLIP, from Flickr8k alone
# On one Zen 3 core in float32: 63 minutes to extract the features, and 47 to train.
# Its scores are in docs/results.md.
model: lstnet
data: flickr8k
features:
  backbone: siglip
scst:
  epochs: 3
  learning_rate: 1.5e-4
  averaging: 0.997
  candidates: beam
  dropout: true
  bleu_weight: 1
