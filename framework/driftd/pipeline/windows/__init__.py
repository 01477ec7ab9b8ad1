"""From raw events to one record for each key and window of time."""
