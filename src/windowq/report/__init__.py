"""Plots and the HTML page. These need the extra `plot`."""
