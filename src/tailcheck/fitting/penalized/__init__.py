"""Fit models with penalised terms by the Laplace approximation of their marginal likelihood."""
