"""Stored rows, their versions, and their validation."""
