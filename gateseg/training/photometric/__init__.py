"""Photometric augmentation of whole batches, on the training device."""
