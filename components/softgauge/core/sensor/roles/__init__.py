"""The parts of `Kind`, one for each job. Only `own_schema` and `own_candidates` have no default."""
