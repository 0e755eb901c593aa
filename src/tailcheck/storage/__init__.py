"""The stored format and its migrations."""
