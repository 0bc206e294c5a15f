"""A backend with no base class and a handle type of its own, written from SPEC.md alone."""

from typing import NamedTuple

import numpy as np

import sparsecore as sc


class Cells(NamedTuple):
    shape: tuple
    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    def pairs(self):
        return list(zip(self.rows.tolist(), self.columns.tolist(), strict=True))

    def flipped(self, flip=True):
        return Cells(self.shape[::-1], self.columns, self.rows, self.values) if flip else self


def _from_pairs(pairs, shape):
    rows, columns = np.array(sorted(pairs), np.int64).reshape(-1, 2).T
    return Cells(shape, rows, columns, np.zeros(len(rows)))


def _require(condition, error):
    if not condition:
        raise error("bare backend: bad input")


def _zeros(shape, dtype):
    _require(np.prod(shape, dtype=float) < 2**37, sc.SizeError)
    return np.zeros(shape, dtype)


class Bare:
    name, xp, dtypes = "bare", np, ("float32", "float64", "complex64", "complex128")

    def from_host(self, array, device):
        _require(device in (None, "cpu"), sc.DeviceError)
        return array

    def to_host(self, array):
        return array

    @np.errstate(invalid="ignore")
    def scatter_reduce(self, values, index, size, op):
        out = np.zeros((size, *values.shape[1:]), values.dtype)
        if op == "max":
            out[index] = values
        (np.add if op == "sum" else np.maximum).at(out, index, values)
        return out

    def csr_from_indices(self, indptr, indices, shape):
        return Cells(shape, np.repeat(np.arange(shape[0]), np.diff(indptr)), indices, np.zeros(len(indices)))

    def csr_indices(self, h):
        dtype = np.int32 if max(*h.shape, len(h.rows)) < 2**31 else np.int64
        return np.searchsorted(h.rows, np.arange(h.shape[0] + 1)).astype(dtype), h.columns.astype(dtype)

    def csr_from_data(self, data, device):
        values = self.from_host(data.values, device)
        if values.dtype.kind in "biu":
            _require(all(float(value) == value for value in values.tolist()), sc.DTypeError)
            values = values.astype(float)
        h = self.csr_from_indices(data.indptr, data.indices - data.index_base, data.shape)
        self.csr_validate_values(h, values)
        return h._replace(values=values)

    def csr_to_data(self, h, values):
        self.csr_validate_values(h, values)
        return sc.CsrData(*self.csr_indices(h), values, h.shape)

    def csr_to_device(self, h, device):
        return self.from_host(h, device)

    def csr_shape(self, h):
        return h.shape

    def csr_nnz(self, h):
        return len(h.rows)

    def csr_values(self, h):
        return h.values

    def csr_validate_values(self, h, values):
        self.csr_validate_operand(h, values, None, h.rows.shape)

    def csr_validate_operand(self, h, operand, device, shape):
        self.from_host(operand, device)
        _require(operand.shape == shape, sc.ShapeError)
        _require(operand.dtype.name in self.dtypes, sc.DTypeError)

    def _check(self, *arrays_and_shapes):
        for array, shape in arrays_and_shapes:
            self.csr_validate_operand(None, array, None, shape)
            _require(array.dtype == arrays_and_shapes[0][0].dtype, sc.DTypeError)

    def csr_transpose_with_permutation(self, h):
        _zeros((h.shape[1],), np.int8)
        order = np.argsort(h.columns, kind="stable")
        return Cells(h.shape[::-1], h.columns[order], h.rows[order], h.values[order]), order

    def csr_add_prepare(self, left, right):
        _require(left.shape == right.shape, sc.ShapeError)
        union = _from_pairs({*left.pairs(), *right.pairs()}, left.shape)
        slots = {pair: slot for slot, pair in enumerate(union.pairs())}
        return sc.CsrAddition(
            left, right, union, *(np.array([slots[p] for p in h.pairs()], int) for h in (left, right))
        )

    def csr_add(self, plan, left_values, right_values, alpha, beta):
        self._check((left_values, plan.left.rows.shape), (right_values, plan.right.rows.shape))
        values = np.concatenate([alpha * left_values, beta * right_values])
        return self.scatter_reduce(
            values, np.append(plan.left_entries, plan.right_entries), len(plan.output.rows), "sum"
        )

    def csr_product_pattern(self, left, right):
        _require(left.shape[1] == right.shape[0], sc.ShapeError)
        offered, reached = {}, {}
        for k, j in right.pairs():
            offered.setdefault(k, set()).add(j)
        for i, k in left.pairs():
            reached.setdefault(i, set()).update(offered.get(k, ()))
        return _from_pairs([(i, j) for i, row in reached.items() for j in row], (left.shape[0], right.shape[1]))

    def csr_sampled_sparse_matmul(self, h, left, left_values, right, right_values, transpose_left, transpose_right):
        self._check((left_values, left.rows.shape), (right_values, right.rows.shape))
        left, right = left.flipped(transpose_left), right.flipped(not transpose_right)
        _require((left.shape[0], right.shape[0]) == h.shape and left.shape[1] == right.shape[1], sc.ShapeError)
        lines = {}, {}
        for line, side, values in zip(lines, (left, right), (left_values, right_values), strict=True):
            for (outer, k), value in zip(side.pairs(), values.tolist(), strict=True):
                sums = line.setdefault(outer, {})
                sums[k] = sums.get(k, 0) + value
        pairs = ((lines[0].get(i, {}), lines[1].get(j, {})) for i, j in h.pairs())
        return np.array([sum(a[k] * b[k] for k in a.keys() & b.keys()) for a, b in pairs], left_values.dtype)

    def csr_matmul(self, h, values, rhs, transpose):
        h = h.flipped(transpose)
        self._check((values, h.rows.shape), (rhs, (h.shape[1], (*rhs.shape, 0, 0)[1])))
        out = _zeros((h.shape[0], rhs.shape[1]), rhs.dtype)
        for start in range(0, len(values), 256):
            chunk = slice(start, start + 256)
            np.add.at(out, h.rows[chunk], values[chunk, None] * rhs[h.columns[chunk]])
        return out

    def csr_sampled_matmul(self, h, lhs, rhs):
        width = (*lhs.shape, 0, 0)[1]
        self._check((lhs, (h.shape[0], width)), (rhs, (width, h.shape[1])))
        return np.array([(lhs[i] * rhs[:, j]).sum() for i, j in h.pairs()], lhs.dtype)

    def csr_gather(self, h, dense):
        self._check((dense, h.shape))
        return dense[h.rows, h.columns]

    def csr_scatter_add(self, h, values):
        self.csr_validate_values(h, values)
        out = _zeros(h.shape, values.dtype)
        np.add.at(out, (h.rows, h.columns), values)
        return out

    def _visible(self, h, values):
        last = {pair: entry for entry, pair in enumerate(h.pairs())}
        return np.where(np.isin(np.arange(len(values)), list(last.values())), values, 0)

    def csr_to_dense(self, h, values):
        self.csr_validate_values(h, values)
        return self.csr_scatter_add(h, self._visible(h, values))

    def csr_to_dense_backward(self, h, grad):
        return self._visible(h, self.csr_gather(h, grad))
