# LSTNet's Table 10: grids from 1x1 to 7x7
# The model pools its own input, so one feature cache or file serves every row.
title: "LSTNet, Table 10: the size of the grid"
baseline: 7x7
shared:
  model: lstnet
variants:
  1x1: {architecture.pooled_grid: 1}
  2x2: {architecture.pooled_grid: 2}
  3x3: {architecture.pooled_grid: 3}
  4x4: {architecture.pooled_grid: 4}
  5x5: {architecture.pooled_grid: 5}
  6x6: {architecture.pooled_grid: 6}
  7x7: {architecture.pooled_grid: 7}
