# LSTNet's Table 4: the branches of LSA, without LSF
title: "LSTNet, Table 4: the branches of LSA"
baseline: no LSA
shared:
  model: lstnet
  architecture.fusion: none
variants:  # "3x3" is the paper's 1x1 followed by a 3x3.
  no LSA: {architecture.lsa: false}
  identity: {architecture.lsa_branches: [identity]}
  1x1: {architecture.lsa_branches: [1x1]}
  3x3: {architecture.lsa_branches: [3x3]}
  identity + 1x1: {architecture.lsa_branches: [identity, 1x1]}
  identity + 3x3: {architecture.lsa_branches: [identity, 3x3]}
  1x1 + 3x3: {architecture.lsa_branches: [1x1, 3x3]}
  all three: {architecture.lsa_branches: [identity, 1x1, 3x3]}
