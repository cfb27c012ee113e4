"""`effects` and `diagnose`: what popularity did to a log, and whether our model would help on it."""
