# LSTNet's sizes and schedule for Flickr8k, from the paper
# The paper states one setup, for COCO, and no other for Flickr8k. Add --features FILE for its
# ResNeXt grid features. We have run 3 of its 60 epochs: see docs/papers.md.
extends: paper-coco
data: flickr8k
