"""The stored model and the one way to score with it."""
