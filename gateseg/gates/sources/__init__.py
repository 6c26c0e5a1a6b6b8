"""A recipe's sources of gate samples."""
