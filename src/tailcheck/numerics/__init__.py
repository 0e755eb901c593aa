"""Numerical routines independent of distributions and models: special functions, tables, roots and random streams."""
