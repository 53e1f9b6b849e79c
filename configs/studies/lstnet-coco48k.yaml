# LSTNet's Tables 8 and 10 on 49,296 of COCO's photographs: do LSA and LSF help?
# Run it in a clone, with COCO's train2014, val2014 and annotations unpacked in coco/.
# The time and the scores are in docs/papers.md.
title: "COCO: LSTNet without LSA, LSF or both, and on a 1x1 grid"
config: small-coco
baseline: LSA + LSF
seeds: 6
variants:
  LSA + LSF: {architecture.lsa: true, architecture.fusion: lsf}
  1x1 grid: {architecture.pooled_grid: 1}  # The positive control.
  neither: {architecture.lsa: false, architecture.fusion: none}
  only LSA: {architecture.lsa: true, architecture.fusion: none}
  only LSF: {architecture.lsa: false, architecture.fusion: lsf}
published:  # On Karpathy's test split of COCO.
  LSA + LSF: {BLEU-1: 81.5, BLEU-4: 40.3, METEOR: 29.6, ROUGE-L: 59.4, CIDEr: 134.8, SPICE: 23.1}
  1x1 grid: {BLEU-1: 78.5, BLEU-4: 36.2, METEOR: 27.4, ROUGE-L: 56.5, CIDEr: 120.3, SPICE: 20.6}
  neither: {BLEU-1: 81.0, BLEU-4: 38.9, METEOR: 29.0, ROUGE-L: 58.4, CIDEr: 131.3, SPICE: 22.6}
  only LSA: {BLEU-1: 81.2, BLEU-4: 39.7, METEOR: 29.3, ROUGE-L: 59.1, CIDEr: 133.6, SPICE: 22.8}
  only LSF: {BLEU-1: 81.3, BLEU-4: 39.8, METEOR: 29.3, ROUGE-L: 59.0, CIDEr: 133.7, SPICE: 22.8}
