"""`gc` and `doctor`."""
