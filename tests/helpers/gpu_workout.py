"""Every CUDA kernel on a batch with short, empty and very long rows, compared with the reference.

As a script, for the sanitizers: `gpu_workout.py MODULE:BACKEND DEVICE [DTYPE ...]`.
"""

import pkgutil
import sys

import numpy as np

import sparsecore as sc

LENGTHS = [0, 1, 700, 3, 256, 257, 0, 5, 33, 1100, 2]


def operations(backend, dtype, device=None, draw=lambda rng, shape: rng.integers(-2, 3, shape) / 2):
    """Return the operations by name, as functions of nothing. The default numbers add up exactly in float32."""
    rng, xp, shape = np.random.default_rng(0), backend.xp, (len(LENGTHS), 300)

    def dense(*shape):
        numbers = draw(rng, shape) + (1j * draw(rng, shape) if "complex" in dtype else 0)
        return xp.astype(backend.from_host(numbers, device), getattr(xp, dtype))

    def sparse(lengths, columns):
        indptr = np.cumsum([0, *lengths])
        arrays = indptr, rng.integers(0, columns, indptr[-1]), dense(2, indptr[-1])
        return sc.CsrTensor.from_csr(*arrays, (len(lengths), columns), backend=backend, device=device)

    def derivative(handle, *arrays):
        return xp.stack([backend.csr_softmax_derivative(handle, *pair) for pair in zip(*arrays, strict=True)])

    a, b, c = sparse(LENGTHS, shape[1]), sparse(LENGTHS[::-1], shape[1]), sparse([4] * shape[1], shape[1])
    plan = a.add_prepare(b)
    found = {"add": lambda: a.add_scaled(b, 2, -1, plan=plan), "masked": lambda: b.sampled_sparse_matmul(a, c)}
    # So many columns need 64-bit indices.
    wide = sparse(LENGTHS, 2**40)
    found["wide"] = lambda: wide.add_scaled(wide, 2, 1)
    for width in (1, 3, 16, 136):
        x, y = dense(2, shape[1], width), dense(shape[0], width)
        found[f"matmul {width}"] = lambda x=x: a @ x
        found[f"transposed {width}"] = lambda y=y: a.transpose_matmul(y)
        found[f"sampled {width}"] = lambda x=x, y=y: a.sampled_matmul(y, x.mT)
        for op in () if "complex" in dtype else ("min", "max"):
            found[f"{op} {width}"] = lambda x=x, op=op: a.matmul(x, reduce=op)
    if "complex" not in dtype:
        found["softmax"] = a.softmax
        if backend.name == "reference" or backend.options.get("kernels") == "native":
            found["softmax derivative"] = lambda: derivative(a.handle, a.values, b.values)
    return found


def on_host(backend, result):
    return backend.to_host(result.values if isinstance(result, sc.CsrTensor) else result)


def compare(backend, dtype, device=None):
    reference = sc.get_backend("reference")
    expected = operations(reference, "complex128" if "complex" in dtype else "float64")
    half = {"float16": 2**-10, "bfloat16": 2**-7}.get(dtype)
    for name, run in operations(backend, dtype, device).items():
        got, wanted = on_host(backend, run()), on_host(reference, expected[name]())
        tolerance = half or (max(LENGTHS) * np.finfo(dtype).eps if name == "softmax" else 0)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=1e-7 * (dtype == "float16"), err_msg=name)


if __name__ == "__main__":
    target = pkgutil.resolve_name(sys.argv[1])
    for name in sys.argv[3:] or target.dtypes:
        compare(target, name, sys.argv[2])
        print(name, "ok")
