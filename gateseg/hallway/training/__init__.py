"""What a network needs to learn hallways: heads, targets and losses."""
