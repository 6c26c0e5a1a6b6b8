"""Training and scoring a policy."""
