"""Stages, popularity, forecasts, interventions and the simulator, in NumPy alone."""
