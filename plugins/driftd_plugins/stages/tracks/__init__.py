"""The stage of the tracks, whose mix is the first guess. Each key has its own features and classes."""
