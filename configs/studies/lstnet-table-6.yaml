# LSTNet's Table 6: how far LSF shifts
title: "LSTNet, Table 6: the shift distance of LSF"
baseline: distance 0
shared:
  model: lstnet
variants:
  distance 0: {architecture.shift_distance: 0}
  distance 1: {architecture.shift_distance: 1}
  distance 2: {architecture.shift_distance: 2}
  distance 3: {architecture.shift_distance: 3}
  distance 4: {architecture.shift_distance: 4}
