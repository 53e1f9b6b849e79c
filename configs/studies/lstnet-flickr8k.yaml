# Do LSA and LSF help on Flickr8k? `transformer` against `lstnet`, on ResNet-50
# LSA and LSF are Locality-Sensitive Attention and Fusion.
# The six runs take 37 minutes on one Zen 5 core in bfloat16.
title: "Flickr8k: the Transformer with and without LSA and LSF"
baseline: transformer
shared:
  data: flickr8k
  features.backbone: resnet50
  architecture.width: 128  # Half the default, so that six runs are quick.
  architecture.hidden_width: 256
  architecture.dropout: 0.1
  cross_entropy.epochs: 5
  cross_entropy.learning_rate: 2e-3
  scst.epochs: 0
  scoring.metrics: [BLEU-1, BLEU-4, ROUGE-L, CIDEr]
variants:
  transformer: {model: transformer}
  lstnet: {model: lstnet}
