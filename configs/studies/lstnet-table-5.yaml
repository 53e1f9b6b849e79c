# LSTNet's Table 5: LSA before, after or beside self-attention
title: "LSTNet, Table 5: where LSA stands"
baseline: LSA after SA
shared:
  model: lstnet
  architecture.fusion: none  # The paper's best row here is its "only LSA" row of Table 8.
variants:
  LSA before SA: {architecture.lsa_arrangement: before}
  LSA after SA: {architecture.lsa_arrangement: after}
  LSA beside SA: {architecture.lsa_arrangement: beside}
