"""Adapts PyTorch."""
