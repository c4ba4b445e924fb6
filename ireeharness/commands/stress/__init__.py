"""Many trials of one lane: in one process, on several, or across machines."""
