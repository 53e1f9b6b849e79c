"""The open vocabulary: names of visible things, which a model can say without learning them."""
