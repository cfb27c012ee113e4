"""The trainers, the fast optimiser and distributed runs."""
