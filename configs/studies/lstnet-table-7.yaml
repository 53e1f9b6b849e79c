# LSTNet's Table 7: lambda, the weight of LSF's output
title: "LSTNet, Table 7: the weight of LSF"
baseline: lambda 0.2
shared:
  model: lstnet
variants:
  lambda 0.1: {architecture.fusion_weight: 0.1}
  lambda 0.2: {architecture.fusion_weight: 0.2}
  lambda 0.3: {architecture.fusion_weight: 0.3}
  lambda 0.5: {architecture.fusion_weight: 0.5}
  lambda 0.7: {architecture.fusion_weight: 0.7}
published:  # On Karpathy's test split of COCO.
  lambda 0.1: {BLEU-1: 81.7, BLEU-4: 40.3, METEOR: 29.4, ROUGE-L: 59.3, CIDEr: 134.3, SPICE: 22.9}
  lambda 0.2: {BLEU-1: 81.5, BLEU-4: 40.3, METEOR: 29.6, ROUGE-L: 59.4, CIDEr: 134.8, SPICE: 23.1}
  lambda 0.3: {BLEU-1: 81.6, BLEU-4: 40.2, METEOR: 29.5, ROUGE-L: 59.3, CIDEr: 134.5, SPICE: 23.0}
  lambda 0.5: {BLEU-1: 81.6, BLEU-4: 40.3, METEOR: 29.5, ROUGE-L: 59.3, CIDEr: 134.5}
  lambda 0.7: {BLEU-1: 81.4, BLEU-4: 40.0, METEOR: 29.4, ROUGE-L: 59.0, CIDEr: 134.0, SPICE: 22.9}
