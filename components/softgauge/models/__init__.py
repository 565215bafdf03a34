"""Architectures and learners, one a file. They know nothing of plants, tables or stores."""
