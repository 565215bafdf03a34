"""The mass that falls into a rail wagon at each loading point."""
