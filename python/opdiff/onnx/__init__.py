"""Adapts ONNX and ONNX Runtime."""
