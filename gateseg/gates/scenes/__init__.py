"""Random gates, and the halls and flights in which they are rendered."""
