"""The papers' networks as one would first write them: eager, in float32, with nothing hoisted or shared."""
