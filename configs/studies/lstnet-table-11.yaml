# LSTNet's Tables 11 and 12: against the plain Transformer, with t-tests
title: "LSTNet, Table 11: against the Transformer"
baseline: Transformer
variants:
  Transformer: {model: transformer}
  LSTNet: {model: lstnet}
