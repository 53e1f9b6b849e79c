# Where should the merge model's attention stand? None, before and after the LSTM, on Flickr8k
title: "Flickr8k: where the merge model's attention stands"
shared:
  data: flickr8k
  scoring.metrics: [BLEU-1, BLEU-4, ROUGE-L, CIDEr]
variants:
  no attention: {model: merge-lstm}
  attention before: {model: merge-attn-before}
  attention after: {model: merge-attn-after}
