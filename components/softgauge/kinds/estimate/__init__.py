"""A lab or analyser value now, from the inputs up to now."""
