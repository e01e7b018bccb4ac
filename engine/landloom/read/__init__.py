"""Bytes to pixels on a grid: files, servers, signing, resampling and tables."""
