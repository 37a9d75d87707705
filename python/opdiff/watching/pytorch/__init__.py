"""Adapts PyTorch to the engine: what each op reads and writes, and where it stands."""
