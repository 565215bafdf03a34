"""Adds rows to a sensor's table, and takes them back."""
