"""A pattern, the plans derived from it, and the index arithmetic that builds them."""
