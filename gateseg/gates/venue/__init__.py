"""Learning a team's camera and hall from unlabelled footage."""
