"""How one probe is built, run, judged and shrunk. It knows no particular check."""
