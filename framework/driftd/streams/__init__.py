"""Files and recordings as input, and their replay."""
