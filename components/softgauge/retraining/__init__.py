"""The steps of a retraining, as plain functions that hand one another files."""
