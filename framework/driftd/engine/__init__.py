"""Runs a model's stages over a batch, and holds their state. It knows nothing of Kafka, files or clocks."""
