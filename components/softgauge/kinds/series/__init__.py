"""What the kinds on a regular period share: alignment, sensor faults, lagged inputs and their candidates."""
