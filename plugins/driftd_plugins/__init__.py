"""driftd's built-in plugins. `offers` lists them."""
