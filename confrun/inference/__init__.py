"""Metrics, shuffles, bootstraps and bias tests."""
