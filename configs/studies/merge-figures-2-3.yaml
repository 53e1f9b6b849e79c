# The merge paper's Figures 2 and 3: no attention, and attention before or after the LSTM
title: "Merge LSTM, Figures 2 and 3: where the attention stands"
shared:
  scst.epochs: 0  # The paper trains with cross-entropy alone.
variants:
  no attention: {model: merge-lstm}
  attention before: {model: merge-attn-before}
  attention after: {model: merge-attn-after}
published:  # The paper's one score on Flickr8k, which can only be BLEU-1.
  attention after: {BLEU-1: 68.5}
