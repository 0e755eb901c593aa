"""Cross-validation, scores and the choice of a model."""
