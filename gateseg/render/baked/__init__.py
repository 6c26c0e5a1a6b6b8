"""The renderer of a scene whose light Blender has baked."""
