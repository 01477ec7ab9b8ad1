"""The stage that makes forecasts, holds them until their labels come, and keeps the plans."""
