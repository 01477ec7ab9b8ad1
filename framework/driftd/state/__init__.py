"""Checkpoints: their bytes, the stores that keep them, and the worker that takes them."""
