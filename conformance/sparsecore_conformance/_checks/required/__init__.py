"""The checks of what every backend must have."""
