"""Finding, keeping and reordering entries."""
