"""The task of finding gates: its data, training, detector and scores."""
