"""Checkpoints: their bytes, their migrations, and the stores that keep them."""
