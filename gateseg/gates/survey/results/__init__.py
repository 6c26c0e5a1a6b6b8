"""What a survey reports: its track, its figures and its picture."""
