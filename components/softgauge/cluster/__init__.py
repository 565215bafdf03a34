"""What the machines of one plant share."""
