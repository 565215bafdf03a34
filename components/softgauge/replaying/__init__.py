"""What each retraining policy would have done on the stored history."""
