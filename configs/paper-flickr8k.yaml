# LSTNet's sizes and schedule for Flickr8k, from the paper (not run by us)
# The paper states one setup, for COCO, and no other for Flickr8k. Add --features FILE for its
# ResNeXt grid features. Its Table 13 reports test CIDEr 63.6 and BLEU-4 24.3.
extends: paper-coco
data: flickr8k
