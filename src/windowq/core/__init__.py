"""Models, labels, memories and policies. Nothing here imports Numba."""
