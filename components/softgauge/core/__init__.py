"""Settings, rows, and the contracts that kinds and candidates fulfil."""
