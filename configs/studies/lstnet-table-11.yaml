# LSTNet's Tables 11 and 12: against the plain Transformer, with t-tests
title: "LSTNet, Table 11: against the Transformer"
baseline: Transformer
variants:
  Transformer: {model: transformer}
  LSTNet: {model: lstnet}
published:  # On Karpathy's test split of COCO.
  Transformer: {BLEU-1: 81.0, BLEU-4: 38.9, METEOR: 29.0, ROUGE-L: 58.4, CIDEr: 131.3, SPICE: 22.6}
  LSTNet: {BLEU-1: 81.5, BLEU-4: 40.3, METEOR: 29.6, ROUGE-L: 59.4, CIDEr: 134.8, SPICE: 23.1}
