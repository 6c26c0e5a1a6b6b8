"""Calibrating a camera from a checkerboard video."""
