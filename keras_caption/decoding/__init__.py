"""From a model to token sequences. The settings can be imported without TensorFlow."""
