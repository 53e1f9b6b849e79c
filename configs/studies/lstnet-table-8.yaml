# LSTNet's Table 8: LSA and LSF, each on or off
title: "LSTNet, Table 8: LSA and LSF"
baseline: neither
shared:
  model: lstnet
variants:
  neither: {architecture.lsa: false, architecture.fusion: none}
  only LSA: {architecture.lsa: true, architecture.fusion: none}
  only LSF: {architecture.lsa: false, architecture.fusion: lsf}
  LSA + LSF: {architecture.lsa: true, architecture.fusion: lsf}
published:  # On Karpathy's test split of COCO.
  neither: {BLEU-1: 81.0, BLEU-4: 38.9, METEOR: 29.0, ROUGE-L: 58.4, CIDEr: 131.3, SPICE: 22.6}
  only LSA: {BLEU-1: 81.2, BLEU-4: 39.7, METEOR: 29.3, ROUGE-L: 59.1, CIDEr: 133.6, SPICE: 22.8}
  only LSF: {BLEU-1: 81.3, BLEU-4: 39.8, METEOR: 29.3, ROUGE-L: 59.0, CIDEr: 133.7, SPICE: 22.8}
  LSA + LSF: {BLEU-1: 81.5, BLEU-4: 40.3, METEOR: 29.6, ROUGE-L: 59.4, CIDEr: 134.8, SPICE: 23.1}
