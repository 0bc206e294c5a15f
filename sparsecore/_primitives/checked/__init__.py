"""`checked`: a backend that compares another with `reference`, on every route that the frontend can take."""
