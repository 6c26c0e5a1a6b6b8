"""Random furnished buildings."""
