"""The state of stages, for a key, a partition, a field or a waiting record. All of it is rows of named arrays."""
