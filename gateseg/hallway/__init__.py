"""The task of flying through hallways from one image (CAD2RL)."""
