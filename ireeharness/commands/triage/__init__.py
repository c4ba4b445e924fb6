"""Finds a symptom, chooses experiments on it, and gives the verdict."""
