"""`gateseg init`: from a photo of a gate to a recipe."""
