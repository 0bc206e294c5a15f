"""`CsrTensor`, and its operations: each validates its arguments and then calls primitives."""
