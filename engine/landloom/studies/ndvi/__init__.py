"""A month's NDVI from the weather before it, after Alhumaima and Abdullaev (2019)."""
