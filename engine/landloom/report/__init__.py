"""Pictures, descriptions and the HTML report."""
