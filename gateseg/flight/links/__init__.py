"""Links to flight controllers."""
