"""Splitting, tuning, scoring and the gate: written once, for every kind."""
