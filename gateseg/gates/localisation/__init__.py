"""From detected gates to identities, and to the drone's pose in a track."""
