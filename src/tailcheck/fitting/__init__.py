"""The batched optimiser and its starting values."""
