"""The learners that kinds share, from fitting to their stored form."""
