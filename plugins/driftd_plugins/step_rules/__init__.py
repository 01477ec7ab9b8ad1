"""The built-in step rules."""
