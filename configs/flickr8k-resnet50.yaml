# lstnet on a frozen ResNet-50, with the default recipe
# Test CIDEr 65.0 and BLEU-4 25.3. On one Zen 3 core in float32: 15 minutes to extract the
# features, and about 50 to train.
model: lstnet
data: flickr8k
features:
  backbone: resnet50
