"""TensorFlow tensors and variables."""
