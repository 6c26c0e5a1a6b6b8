"""Networks and their training, for any task."""
