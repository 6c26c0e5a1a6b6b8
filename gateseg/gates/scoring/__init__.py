"""Scoring a detector."""
