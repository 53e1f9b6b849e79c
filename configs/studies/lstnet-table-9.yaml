# LSTNet's Table 9: ways to fuse the encoder's layers, without LSA
title: "LSTNet, Table 9: fusion methods"
baseline: no fusion
shared:
  model: lstnet
  architecture.lsa: false
variants:
  no fusion: {architecture.fusion: none}
  MLP: {architecture.fusion: mlp}
  sum: {architecture.fusion: sum}
  3x3 convolution: {architecture.fusion: conv}
  FPN: {architecture.fusion: fpn}
  LSF: {architecture.fusion: lsf}
