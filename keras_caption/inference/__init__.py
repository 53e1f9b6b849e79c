"""Use a trained model: read its file, caption images, and evaluate it."""
