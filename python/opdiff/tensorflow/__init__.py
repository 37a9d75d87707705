"""Adapts TensorFlow and Keras."""
