# LSTNet's Table 6: how far LSF shifts
title: "LSTNet, Table 6: the shift distance of LSF"
baseline: distance 0
shared:
  model: lstnet
variants:
  distance 0: {architecture.shift_distance: 0}
  distance 1: {architecture.shift_distance: 1}
  distance 2: {architecture.shift_distance: 2}
  distance 3: {architecture.shift_distance: 3}
  distance 4: {architecture.shift_distance: 4}
published:  # On Karpathy's test split of COCO.
  distance 0: {BLEU-1: 81.2, BLEU-4: 39.9, METEOR: 29.3, ROUGE-L: 59.1, CIDEr: 133.9, SPICE: 22.8}
  distance 1: {BLEU-1: 81.5, BLEU-4: 40.3, METEOR: 29.6, ROUGE-L: 59.4, CIDEr: 134.8, SPICE: 23.1}
  distance 2: {BLEU-1: 81.4, BLEU-4: 40.1, METEOR: 29.5, ROUGE-L: 59.2, CIDEr: 134.4, SPICE: 22.9}
  distance 3: {BLEU-1: 81.3, BLEU-4: 40.1, METEOR: 29.5, ROUGE-L: 59.2, CIDEr: 134.2, SPICE: 22.8}
  distance 4: {BLEU-1: 81.3, BLEU-4: 40.0, METEOR: 29.4, ROUGE-L: 59.1, CIDEr: 134.0, SPICE: 22.8}
