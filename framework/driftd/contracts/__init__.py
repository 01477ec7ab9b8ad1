"""What a plugin is and what each kind must do. Nothing here imports numba."""
