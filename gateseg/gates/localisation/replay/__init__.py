"""What `predict --track` needs around the localiser: timed frames, checks of the IMU, and overlays."""
