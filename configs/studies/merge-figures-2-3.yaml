# The merge paper's Figures 2 and 3: no attention, and attention before or after the LSTM
title: "Merge LSTM, Figures 2 and 3: where the attention stands"
shared:
  scst.epochs: 0  # The paper trains with cross-entropy alone.
variants:
  no attention: {model: merge-lstm}
  attention before: {model: merge-attn-before}
  attention after: {model: merge-attn-after}
