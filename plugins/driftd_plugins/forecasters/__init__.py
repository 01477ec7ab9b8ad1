"""Forecasters: one model for all keys and horizons."""
