"""Chaos: what each seed does to the schedule. native/chaos carries it out."""
