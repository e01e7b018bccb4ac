"""Where tasks run: on threads here, or on a dask cluster."""
