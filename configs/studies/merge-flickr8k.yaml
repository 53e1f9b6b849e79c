# Where should the merge model's attention stand? None, before and after the LSTM, on Flickr8k
# The nine runs take 3.5 hours on one Ice Lake Xeon core in float32.
# Their scores are in docs/papers.md.
title: "Flickr8k: where the merge model's attention stands"
shared:
  data: flickr8k
  scst: {candidates: beam, dropout: true, bleu_weight: 1}  # What the scores were measured with.
  scoring.metrics: [BLEU-1, BLEU-4, ROUGE-L, CIDEr]
variants:
  no attention: {model: merge-lstm}
  attention before: {model: merge-attn-before}
  attention after: {model: merge-attn-after}
published:  # The paper's one score on Flickr8k, which can only be BLEU-1.
  attention after: {BLEU-1: 68.5}
