"""The champion's health on the data that came after its contest."""
