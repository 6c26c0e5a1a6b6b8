"""Procedural textures, and the atlas that holds them."""
