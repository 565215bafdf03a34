"""A process variable's next steps, from the past of inputs and target."""
