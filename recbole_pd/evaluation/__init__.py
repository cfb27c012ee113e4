"""From a fitted model, or a stock model's scores, to metrics and significance tests."""
