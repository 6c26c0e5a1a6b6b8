"""Other programs' calibration files."""
