# Where should the merge model's attention stand? None, before and after the LSTM, on Flickr8k
# Test CIDEr 55.2, 55.5 and 55.9. The nine runs take 3.5 hours on one Ice Lake Xeon core in float32.
title: "Flickr8k: where the merge model's attention stands"
shared:
  data: flickr8k
  scoring.metrics: [BLEU-1, BLEU-4, ROUGE-L, CIDEr]
variants:
  no attention: {model: merge-lstm}
  attention before: {model: merge-attn-before}
  attention after: {model: merge-attn-after}
