"""Reports and comparisons as text, JSON, plots and HTML. Computes no statistic."""
