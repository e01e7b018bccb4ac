"""Searching archives, and what each provider's items really mean."""
