"""Zarr stores, and the record of their finished tiles."""
