"""Figures, drawn from tables that hold no per-person row."""
