"""Indexing, comparisons and other ways to keep some of the entries."""
