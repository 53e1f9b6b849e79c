# LSTNet's Table 4: the branches of LSA, without LSF
title: "LSTNet, Table 4: the branches of LSA"
baseline: no LSA
shared:
  model: lstnet
  architecture.fusion: none
variants:  # "3x3" is the paper's 1x1 followed by a 3x3.
  no LSA: {architecture.lsa: false}
  identity: {architecture.lsa_branches: [identity]}
  1x1: {architecture.lsa_branches: [1x1]}
  3x3: {architecture.lsa_branches: [3x3]}
  identity + 1x1: {architecture.lsa_branches: [identity, 1x1]}
  identity + 3x3: {architecture.lsa_branches: [identity, 3x3]}
  1x1 + 3x3: {architecture.lsa_branches: [1x1, 3x3]}
  all three: {architecture.lsa_branches: [identity, 1x1, 3x3]}
published:  # On Karpathy's test split of COCO.
  no LSA: {BLEU-1: 81.0, BLEU-4: 38.9, METEOR: 29.0, ROUGE-L: 58.4, CIDEr: 131.3, SPICE: 22.6}
  identity: {BLEU-1: 81.1, BLEU-4: 38.9, METEOR: 29.1, ROUGE-L: 58.4, CIDEr: 131.6, SPICE: 22.6}
  1x1: {BLEU-1: 81.1, BLEU-4: 39.2, METEOR: 29.2, ROUGE-L: 58.9, CIDEr: 132.2, SPICE: 22.7}
  3x3: {BLEU-1: 81.2, BLEU-4: 39.4, METEOR: 29.2, ROUGE-L: 58.9, CIDEr: 132.3, SPICE: 22.7}
  identity + 1x1: {BLEU-1: 81.2, BLEU-4: 39.6, METEOR: 29.1, ROUGE-L: 59.0, CIDEr: 133.5, SPICE: 22.7}
  identity + 3x3: {BLEU-1: 81.2, BLEU-4: 39.6, METEOR: 29.2, ROUGE-L: 58.9, CIDEr: 133.4, SPICE: 22.6}
  1x1 + 3x3: {BLEU-1: 81.2, BLEU-4: 39.6, METEOR: 29.3, ROUGE-L: 59.1, CIDEr: 133.5, SPICE: 22.8}
  all three: {BLEU-1: 81.2, BLEU-4: 39.7, METEOR: 29.3, ROUGE-L: 59.1, CIDEr: 133.6, SPICE: 22.8}
