"""The quadrotor, and the race environment."""
