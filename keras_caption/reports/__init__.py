"""Pages and images made from plain data. Nothing here imports TensorFlow."""
