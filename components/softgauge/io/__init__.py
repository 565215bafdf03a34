"""Tables into and out of files."""
