# LSTNet's Table 8: LSA and LSF, each on or off
title: "LSTNet, Table 8: LSA and LSF"
baseline: neither
shared:
  model: lstnet
variants:
  neither: {architecture.lsa: false, architecture.fusion: none}
  only LSA: {architecture.lsa: true, architecture.fusion: none}
  only LSF: {architecture.lsa: false, architecture.fusion: lsf}
  LSA + LSF: {architecture.lsa: true, architecture.fusion: lsf}
