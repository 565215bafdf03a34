"""`softgauge up`: the two servers and the worker."""
