"""Soil salinity, or any soil property, from field samples and imagery."""
