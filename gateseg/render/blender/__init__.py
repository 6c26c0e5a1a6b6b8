"""The client of the Blender worker."""
