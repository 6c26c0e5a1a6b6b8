"""The report of a build: its verdict, its next steps and its page."""
