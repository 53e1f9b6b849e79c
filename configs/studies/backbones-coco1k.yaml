# Which backbone? A small lstnet on 1,000 of COCO's photographs, for each of them
# Run it in a clone, with COCO's train2014, val2014 and annotations unpacked in coco/.
# It takes about 70 minutes on one Zen 3 core, with extraction. The scores are in docs/results.md.
title: "COCO: lstnet on each backbone"
seeds: 1
baseline: resnet50
shared:
  model: lstnet
  data.source: coco
  data.split_lists: configs/coco1k
  architecture.width: 128
  architecture.hidden_width: 256
  architecture.dropout: 0.1
  cross_entropy.epochs: 8
  cross_entropy.learning_rate: 2e-3
  scst.epochs: 0
  scoring.metrics: [BLEU-4, CIDEr]
variants:
  resnet50: {features.backbone: resnet50}
  resnet50, 3 blocks trained:
    {features.backbone: resnet50, features.trainable_blocks: 3, features.learning_rate_scale: 0.5}
  dinov2: {features.backbone: dinov2}
  vit: {features.backbone: vit}
  siglip2: {features.backbone: siglip2, features.pooled: true}
