"""The built-in weighters."""
