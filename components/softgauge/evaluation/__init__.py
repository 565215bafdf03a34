"""Scores on the holdout, and the gate."""
