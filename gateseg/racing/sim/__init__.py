"""The quadrotor and the race."""
