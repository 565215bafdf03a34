"""The stored model, the one way to score with it, and what it learns in service."""
