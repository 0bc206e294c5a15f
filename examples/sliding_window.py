"""Causal sliding-window attention in NumPy, which stores the window's pattern and no scores."""

import numpy as np

import sparsecore as sc


def window_pattern(length: int, window: int) -> sc.CsrTensor:
    """Each position attends to itself and to the `window - 1` before it."""
    columns = np.arange(length)[:, None] + np.arange(1 - window, 1)
    return sc.CsrTensor.from_ell(np.maximum(columns, -1), None, (length, length), dtype="float32")


def main(length: int = 16_384, window: int = 128, heads: int = 4, width: int = 32) -> float:
    # Stored as (length, heads, width), as a projection leaves them; the views below copy nothing.
    q, k, v = np.random.default_rng(0).standard_normal((3, length, heads, width), np.float32).transpose(0, 2, 1, 3)
    A = window_pattern(length, window)

    out = A.attention(q, k, v)

    # Check the last position against plain dense attention over its window.
    powers = np.exp(q[:, -1:] @ k[:, -window:].mT / width**0.5)
    error = float(abs(out[:, -1:] - powers / powers.sum(-1, keepdims=True) @ v[:, -window:]).max())
    print(f"{heads} heads on {A}: within {error:.1e} of dense attention")
    return error


if __name__ == "__main__":
    main()
