"""Search for captions with a model. The settings can be imported without TensorFlow."""
