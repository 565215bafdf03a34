"""The steps of a retraining and of a replay, as plain functions that hand one another files."""
