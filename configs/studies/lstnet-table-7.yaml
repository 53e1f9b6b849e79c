# LSTNet's Table 7: lambda, the weight of LSF's output
title: "LSTNet, Table 7: the weight of LSF"
baseline: lambda 0.2
shared:
  model: lstnet
variants:
  lambda 0.1: {architecture.fusion_weight: 0.1}
  lambda 0.2: {architecture.fusion_weight: 0.2}
  lambda 0.3: {architecture.fusion_weight: 0.3}
  lambda 0.5: {architecture.fusion_weight: 0.5}
  lambda 0.7: {architecture.fusion_weight: 0.7}
