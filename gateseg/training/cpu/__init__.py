"""What speeds up training on a CPU."""
