"""Matrix files."""
