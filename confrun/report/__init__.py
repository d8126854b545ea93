"""Stored results to figures, tables, the page and the Methods text."""
