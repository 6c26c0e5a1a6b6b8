"""Errors, files, settings, output folders, progress and signals."""
