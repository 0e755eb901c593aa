"""Residuals, statistics, p-values, the verdict and the findings. Arrays in, frozen data out."""
