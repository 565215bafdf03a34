"""Versions, approval and history. The only home of MLflow."""
