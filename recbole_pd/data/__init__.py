"""Interactions as arrays: rows, timelines, splits and sampling. Nothing here needs RecBole."""
