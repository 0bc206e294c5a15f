"""To and from other formats, libraries and devices."""
