"""Image captioning with Keras 3."""
