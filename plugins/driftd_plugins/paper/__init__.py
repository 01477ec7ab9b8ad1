"""The experiment and the analysis of Dereziński & Bhaskar, through the public API."""
