"""Surrogate transitions: long moves for tall tables, proposed on a Gaussian approximation."""
