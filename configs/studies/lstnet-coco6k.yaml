# LSTNet's Tables 8, 11 and 12 on 6,461 of COCO's photographs: do LSA and LSF help?
# Run it in a clone, with COCO's train2014, val2014 and annotations unpacked in coco/.
# The twelve runs take about 110 minutes on one Zen 3 core. They are too few to detect the
# paper's gain, for which there is lstnet-coco48k.
title: "COCO: the Transformer with neither LSA nor LSF, with each, and with both"
baseline: neither
shared:
  model: lstnet
  data.source: coco
  data.split_lists: configs/coco6k
  features.backbone: resnet50  # A convolutional grid, as in the paper.
  architecture.width: 128  # Half the default, so that twelve runs are quick.
  architecture.hidden_width: 256
  architecture.dropout: 0.1
  cross_entropy.epochs: 4
  cross_entropy.learning_rate: 2e-3
  scst.epochs: 1
  scst.learning_rate: 2e-4
  scst.averaging: 0.98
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
