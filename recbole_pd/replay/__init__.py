"""Meeting a log as a live service does: lists for each period, from a model that keeps up between them."""
