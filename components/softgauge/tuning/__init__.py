"""Splits, folds, the search and the blend: written once, for every kind."""
