"""Kills commands and fills the disk under them, then checks what is left."""
