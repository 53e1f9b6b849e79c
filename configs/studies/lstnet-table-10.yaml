# LSTNet's Table 10: grids from 1x1 to 7x7
# The model pools its own input, so one feature cache or file serves every row.
title: "LSTNet, Table 10: the size of the grid"
baseline: 7x7
shared:
  model: lstnet
variants:
  1x1: {architecture.pooled_grid: 1}
  2x2: {architecture.pooled_grid: 2}
  3x3: {architecture.pooled_grid: 3}
  4x4: {architecture.pooled_grid: 4}
  5x5: {architecture.pooled_grid: 5}
  6x6: {architecture.pooled_grid: 6}
  7x7: {architecture.pooled_grid: 7}
published:  # On Karpathy's test split of COCO.
  1x1: {BLEU-1: 78.5, BLEU-4: 36.2, METEOR: 27.4, ROUGE-L: 56.5, CIDEr: 120.3, SPICE: 20.6}
  2x2: {BLEU-1: 79.9, BLEU-4: 37.7, METEOR: 28.3, ROUGE-L: 57.7, CIDEr: 124.9, SPICE: 21.7}
  3x3: {BLEU-1: 80.4, BLEU-4: 38.9, METEOR: 28.8, ROUGE-L: 58.4, CIDEr: 129.6, SPICE: 22.3}
  4x4: {BLEU-1: 80.6, BLEU-4: 38.9, METEOR: 28.9, ROUGE-L: 58.5, CIDEr: 130.3, SPICE: 22.4}
  5x5: {BLEU-1: 81.0, BLEU-4: 39.6, METEOR: 29.1, ROUGE-L: 58.8, CIDEr: 131.7, SPICE: 22.7}
  6x6: {BLEU-1: 81.3, BLEU-4: 39.9, METEOR: 29.3, ROUGE-L: 58.9, CIDEr: 132.1, SPICE: 22.9}
  7x7: {BLEU-1: 81.5, BLEU-4: 40.3, METEOR: 29.6, ROUGE-L: 59.4, CIDEr: 134.8, SPICE: 23.1}
