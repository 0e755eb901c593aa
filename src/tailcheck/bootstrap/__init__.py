"""Simulation of replicates in blocks, on threads or on a Dask cluster."""
