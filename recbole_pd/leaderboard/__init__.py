"""Tuning, statistics and reports for comparisons of many models."""
