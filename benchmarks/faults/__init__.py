"""Kills commands and fills the disk under them, then checks what is left. Run it with `python -m faults`."""
