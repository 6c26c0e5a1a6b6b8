"""A track, a mount and a time offset, fitted to a recording and its pose log."""
