"""Finding a backend, learning what it offers, and calling it."""
