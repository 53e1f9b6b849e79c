# LSTNet's sizes and schedule for Flickr30k, from the paper (not run by us)
# The paper states one setup, for COCO, and no other for Flickr30k:
#   keras-caption train --config paper-flickr30k --data dataset_flickr30k.json --features grids.hdf5
# Its Table 14 reports test CIDEr 64.5 and BLEU-4 23.3.
extends: paper-coco
data: dataset_flickr30k.json
