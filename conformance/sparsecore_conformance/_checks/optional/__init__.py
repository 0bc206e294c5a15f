"""The checks of the optional methods."""
