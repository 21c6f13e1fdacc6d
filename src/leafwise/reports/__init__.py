"""Results into HTML, plots, overlays and tables."""
