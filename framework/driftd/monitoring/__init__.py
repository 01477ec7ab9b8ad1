"""What operators and analysts see: metrics, health and the report."""
