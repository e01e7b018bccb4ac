"""Vegetation types from a year of Sentinel-2 indices, compressed to a few features."""
