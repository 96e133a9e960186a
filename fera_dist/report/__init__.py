"""Presentation of results: text, tables, plots, the HTML report and the overlay video."""
