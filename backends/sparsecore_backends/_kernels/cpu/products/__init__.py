"""Products with dense operands, and the iteration that is made of them."""
