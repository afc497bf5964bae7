"""Compiled building blocks: random draws, the edge table, memory steps and solvers."""
