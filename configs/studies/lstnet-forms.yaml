# Which convolutions should LSA have? LSTNet's paper does not say
title: "LSTNet: the form of LSA"
baseline: depthwise
shared:
  model: lstnet
variants:
  depthwise: {architecture.lsa_depthwise: true}
  dense: {architecture.lsa_depthwise: false}
  single channel: {architecture.lsa_depthwise: true, architecture.lsa_single_channel: true}
