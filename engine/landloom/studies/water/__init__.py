"""Surface water from Sentinel-1 backscatter."""
