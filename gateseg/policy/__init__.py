"""Training and scoring policies."""
