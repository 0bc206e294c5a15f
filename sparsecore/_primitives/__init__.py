"""The kernel calls that every operation is built from, one file for each family."""
