"""The fast path: an optimiser that touches only the rows that a batch reads."""
