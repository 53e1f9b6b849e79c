"""Pages and pictures made from plain data. Nothing here imports TensorFlow."""
