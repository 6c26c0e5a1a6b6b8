"""Fitting gates to a mask."""
