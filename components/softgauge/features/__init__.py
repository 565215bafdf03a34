"""What the kinds on a regular period share: alignment, sensor faults and input series."""
