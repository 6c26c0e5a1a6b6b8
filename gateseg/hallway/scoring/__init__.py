"""Scoring a hallway model."""
