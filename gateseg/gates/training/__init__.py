"""What a network needs to learn gates: heads, targets and losses."""
