"""Matching, balance, splits and folds."""
