"""What the frontend and a backend agree on: the Protocols, `CsrData`, dtypes and errors."""
