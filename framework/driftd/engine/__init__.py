"""The learning loop and the state it works on. It knows nothing of Kafka, files or clocks."""
