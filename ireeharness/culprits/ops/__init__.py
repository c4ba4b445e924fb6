"""Finds the op at fault, by having the program return what its ops compute."""
