"""Reading exports, storing and versioning them, and judging them against a suite."""
