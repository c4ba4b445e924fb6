"""Holds: delays a thread before one instruction of the runtime. native/holds carries them out."""
