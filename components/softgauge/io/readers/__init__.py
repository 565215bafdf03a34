"""Reads what historians and spreadsheets write: the one way in for `ingest`, `draft` and `predict`."""
