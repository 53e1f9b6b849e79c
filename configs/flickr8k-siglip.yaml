# The starter model: lstnet on SigLIP, with the default recipe
# Test CIDEr 84.9 and BLEU-4 32.4. On one Zen 3 core in float32: 63 minutes to extract the
# features, and 47 to train.
model: lstnet
data: flickr8k
features:
  backbone: siglip
