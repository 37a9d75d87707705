"""Adapts a running TensorFlow program to the engine."""
