# LSTNet's Table 5: LSA before, after or beside self-attention
title: "LSTNet, Table 5: where LSA stands"
baseline: LSA after SA
shared:
  model: lstnet
  architecture.fusion: none  # The paper's best row here is its "only LSA" row of Table 8.
variants:
  LSA before SA: {architecture.lsa_arrangement: before}
  LSA after SA: {architecture.lsa_arrangement: after}
  LSA beside SA: {architecture.lsa_arrangement: beside}
published:  # On Karpathy's test split of COCO.
  LSA before SA: {CIDEr: 133.4}
  LSA after SA: {BLEU-1: 81.2, BLEU-4: 39.7, METEOR: 29.3, ROUGE-L: 59.1, CIDEr: 133.6, SPICE: 22.8}
  LSA beside SA: {BLEU-1: 81.0, BLEU-4: 39.5, METEOR: 28.9, ROUGE-L: 59.0, CIDEr: 132.7, SPICE: 22.7}
