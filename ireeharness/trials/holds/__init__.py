"""Runs trials in which threads are held: at chosen sites, or at every site in turn."""
