"""The cheap candidates of any kind that describes a row by a vector: a ridge, and three learners on what it leaves."""
