"""Pure array functions. They know jax and NumPy, and nothing of dask, STAC or storage."""
