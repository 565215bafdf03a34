"""A workspace's paths and locks, and a cluster's database."""
