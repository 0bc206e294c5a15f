"""Eigenpairs and singular triplets, by one block Lanczos method."""
