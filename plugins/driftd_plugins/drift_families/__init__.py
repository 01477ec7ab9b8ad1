"""The built-in drift families."""
