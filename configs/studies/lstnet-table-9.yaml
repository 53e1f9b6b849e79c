# LSTNet's Table 9: ways to fuse the encoder's layers, without LSA
title: "LSTNet, Table 9: fusion methods"
baseline: no fusion
shared:
  model: lstnet
  architecture.lsa: false
variants:
  no fusion: {architecture.fusion: none}
  MLP: {architecture.fusion: mlp}
  sum: {architecture.fusion: sum}
  3x3 convolution: {architecture.fusion: conv}
  FPN: {architecture.fusion: fpn}
  LSF: {architecture.fusion: lsf}
published:  # On Karpathy's test split of COCO.
  no fusion: {BLEU-1: 81.0, BLEU-4: 38.9, METEOR: 29.0, ROUGE-L: 58.4, CIDEr: 131.3, SPICE: 22.6}
  MLP: {BLEU-1: 81.0, BLEU-4: 39.3, METEOR: 29.2, ROUGE-L: 59.0, CIDEr: 132.5, SPICE: 22.7}
  sum: {BLEU-1: 81.1, BLEU-4: 39.4, METEOR: 29.1, ROUGE-L: 59.0, CIDEr: 132.5, SPICE: 22.7}
  3x3 convolution: {BLEU-1: 81.3, BLEU-4: 39.7, METEOR: 29.0, ROUGE-L: 58.9, CIDEr: 132.6, SPICE: 22.7}
  FPN: {BLEU-1: 81.1, BLEU-4: 39.1, METEOR: 29.1, ROUGE-L: 58.7, CIDEr: 132.6, SPICE: 22.6}
  LSF: {BLEU-1: 81.3, BLEU-4: 39.8, METEOR: 29.3, ROUGE-L: 59.0, CIDEr: 133.7, SPICE: 22.8}
