"""The fitted model and all that it ranks with. Nothing here needs RecBole."""
