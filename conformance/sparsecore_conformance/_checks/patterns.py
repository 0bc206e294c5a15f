"""The methods that make one pattern from others."""

from __future__ import annotations

from dataclasses import replace

from sparsecore._registry import AnyBackend

from .._cases import Draw, from_rows, medium_cases, small_cases, transposed, without_duplicates
from .._inputs import Handle
from ..probe import Probe
from .calls import probe
from .catalogue import ONCE, Cases, check

TRANSPOSE = "(lambda handle, perm: (pattern(handle), perm))(*ops.csr_transpose_with_permutation(A))"
UNION = "plan_parts(ops.csr_add_prepare(A, B))"
PRODUCT = "pattern(ops.csr_product_pattern(A, B))"


def _all_cases() -> dict[str, Handle]:
    cases = small_cases() | medium_cases()
    derived = {
        f"{name}, from {origin}": replace(cases[name], origin=origin)
        for name in ("worked example", "square, unsorted")
        for origin in ("indices", "transposed")
    }
    return cases | derived


def _twice(expression: str, **twins: tuple[Handle, Handle]) -> Probe:
    """Call twice, on patterns of one shape and size, so that a cache keyed on less than the pattern shows."""
    names = ", ".join(twins)
    inputs = {f"{name}{at}": pair[at] for name, pair in twins.items() for at in (0, 1)}
    calls = ", ".join(f"({', '.join(f'{name}{at}' for name in twins)},)" for at in (0, 1, 0))
    return Probe(f"[{expression} for ({names},) in ({calls})]", dict(inputs))


_TWINS = from_rows(3, [0], [1, 2], [2]), from_rows(3, [2], [0, 1], [1])
_SHIFTED = from_rows(2, [0], [1], []), from_rows(2, [], [0], [1])


@check("csr_transpose_with_permutation", 1, 18, dtypes=ONCE)
def entries(dtype: str, backend: AnyBackend) -> Cases:
    yield "twins", _twice(TRANSPOSE, A=_TWINS)
    yield "equal indices in other rows", _twice(TRANSPOSE, A=_SHIFTED)
    for name, a in _all_cases().items():
        yield name, Probe(TRANSPOSE, {"A": a})
    for name in ("unsorted rows", "worked example", "no rows"):
        again = TRANSPOSE.replace("(A)", "(ops.csr_transpose_with_permutation(A)[0])")
        yield f"{name}, twice", Probe(again, {"A": small_cases()[name]})


@check("csr_transpose_with_permutation", 16, 18)
def stored_values(dtype: str, backend: AnyBackend) -> Cases:
    draw = Draw("stored", dtype)
    once = "ops.csr_transpose_with_permutation(A)[0]"
    for name, a in small_cases().items():
        for handle in (once, once.replace("A", once), f"ops.csr_to_device({once}, device)"):
            yield name, replace(probe(f"ops.csr_values({handle})", draw, A=a), dtype=draw.host_dtype)


@check("csr_add_prepare", 3, 19, aspect="entries", dtypes=ONCE)
def union(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in _all_cases().items():
        draw = Draw(name, dtype)
        near = draw.near(a)
        for b in (a, draw.pattern(a.shape, 0), near, without_duplicates(near, sort=True), draw.pattern(a.shape, a.nnz)):
            yield name, Probe(UNION, {"A": a, "B": b})
            yield name, Probe(UNION, {"A": b, "B": a})
        yield f"{name}, one handle twice", Probe(UNION.replace("B", "A"), {"A": a})
    yield "twins", Probe(UNION, dict(zip("AB", _TWINS, strict=True)))
    yield "equal indices in other rows", Probe(UNION, dict(zip("AB", _SHIFTED, strict=True)))
    yield "twins in turn", _twice(UNION, A=_TWINS, B=(_TWINS[0], _TWINS[0]))
    yield (
        "one left, two rights",
        Probe(f"[{UNION} for B in (B0, B1)]", {"A": _TWINS[0], "B0": _TWINS[0], "B1": _TWINS[1]}),
    )


@check("csr_product_pattern", 3, 21, aspect="entries", dtypes=ONCE)
def product(dtype: str, backend: AnyBackend) -> Cases:
    for name, a in _all_cases().items():
        draw = Draw(name, dtype)
        for size, density in ((0, 0), (4, 0), (1, 1), (4, 1), (4, 3), (70, 3)):
            yield name, Probe(PRODUCT, {"A": a, "B": draw.pattern((a.shape[1], size), density * a.shape[1])})
            yield name, Probe(PRODUCT, {"A": draw.pattern((min(size, 9), a.shape[0]), density * a.shape[0]), "B": a})
        if a.shape[0] < 200:
            yield f"{name}, times its transpose", Probe(PRODUCT, {"A": a, "B": transposed(a)})
        if a.shape[0] == a.shape[1]:
            yield f"{name}, one handle twice", Probe(PRODUCT.replace("B", "A"), {"A": a})
    yield "twins in turn", _twice(PRODUCT, A=_TWINS, B=_TWINS)
    yield (
        "one left, two rights",
        Probe(f"[{PRODUCT} for B in (B0, B1)]", {"A": _TWINS[0], "B0": _TWINS[0], "B1": _TWINS[1]}),
    )
