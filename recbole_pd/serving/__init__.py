"""The fitted recommender and its files."""
