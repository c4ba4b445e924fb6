"""Turns what was seen of a fault into a finding: stacks, symbols, statuses, other tools' logs."""
