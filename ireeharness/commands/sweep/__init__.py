"""The size at which a failure starts."""
