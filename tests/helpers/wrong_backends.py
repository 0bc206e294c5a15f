"""Backends that are each wrong in one way. `wrong(method, rule)` replaces that method; `right` is the real one."""

import dataclasses
import functools
import itertools

import numpy as np
import pytest
import torch

import sparsecore as sc
from sparsecore_backends import ReferenceBackend, ScipyBackend, TorchBackend

WRONG = {}


def wrong(method, rule, base=ScipyBackend):
    def register(mistake):
        def replacement(self, *arguments):
            return mistake(self, getattr(super(kind, self), method, None), *arguments)

        kind = type(mistake.__name__, (base,), {method: replacement, "name": mistake.__name__, "__module__": __name__})
        WRONG[mistake.__name__] = kind, method, rule
        return kind

    return register


def tensor(self, handle, values=None):
    return sc.CsrTensor.from_parts(handle, self.csr_values(handle) if values is None else values, self)


def rows_of(self, handle):
    return np.repeat(np.arange(self.csr_shape(handle)[0]), np.diff(self.csr_indices(handle)[0]))


@wrong("csr_from_data", 16)
def sorts_its_rows(self, right, data, device):
    order = np.lexsort((data.indices, np.repeat(np.arange(data.shape[0]), np.diff(data.indptr))))
    return right(sc.CsrData(data.indptr, data.indices[order], data.values[order], data.shape, data.index_base), device)


@wrong("csr_from_data", 16)
def narrows_complex128(self, right, data, device):
    values = data.values.astype(np.complex64).astype(complex) if data.values.dtype == complex else data.values
    return right(dataclasses.replace(data, values=values), device)


@wrong("csr_from_indices", 7)
def truncates_columns_to_32_bits(self, right, indptr, indices, shape):
    return right(indptr, indices % 2**32 if indices.dtype == np.int64 else indices, shape)


@wrong("csr_indices", 12)
def leaks_its_indices(self, right, handle):
    handle.indices = np.require(handle.indices, requirements="W")
    return handle.indptr.copy(), handle.indices


@wrong("csr_indices", 7)
def always_64_bit(self, right, handle):
    return tuple(array.astype(np.int64) for array in right(handle))


@wrong("csr_to_data", 11)
def exports_the_stored_values(self, right, handle, values):
    return dataclasses.replace(right(handle, values), values=self.csr_values(handle).astype(values.dtype))


@wrong("csr_to_device", 16)
def loses_values_on_the_move(self, right, handle, device):
    return dataclasses.replace(right(handle, device), values=None, permutations=())


@wrong("csr_shape", 16)
def caps_the_columns(self, right, handle):
    return right(handle)[0], min(right(handle)[1], 2**31 - 1)


@wrong("csr_nnz", 16)
def counts_cells(self, right, handle):
    return len({*zip(rows_of(self, handle).tolist(), self.csr_indices(handle)[1].tolist(), strict=True)})


@wrong("csr_values", 18)
def permutes_only_once(self, right, handle):
    return right(dataclasses.replace(handle, permutations=handle.permutations[:1]))


@wrong("csr_validate_values", 17)
def checks_only_the_size(self, right, handle, values):
    right(handle, values.reshape(-1))


@wrong("csr_validate_operand", 17)
def ignores_the_device(self, right, handle, operand, device, shape):
    right(handle, operand, None, shape)


@wrong("csr_validate_operand", 17)
def raises_a_plain_error(self, right, *arguments):
    try:
        right(*arguments)
    except sc.ShapeError as error:
        raise ValueError(str(error)) from None


@wrong("csr_transpose_with_permutation", 18)
def inverts_the_permutation(self, right, handle):
    transposed, permutation = right(handle)
    return transposed, np.argsort(permutation)


@wrong("csr_transpose_with_permutation", 18)
def sorts_unstably_when_long(self, right, handle):
    transposed, permutation = right(handle)
    rows, columns = rows_of(self, handle), self.csr_indices(handle)[1]
    return transposed, np.lexsort((-np.arange(len(rows)), rows, columns)) if len(rows) > 64 else permutation


@wrong("csr_transpose_with_permutation", 18)
def caches_by_shape(self, right, handle):
    key = self.csr_shape(handle), self.csr_nnz(handle)
    if getattr(self, "key", None) != key:
        self.key, self.cached = key, right(handle)
    return self.cached


@wrong("csr_add_prepare", 19)
def trusts_identical_handles(self, right, a, b):
    entries = np.arange(self.csr_nnz(a))
    return sc.CsrAddition(a, b, a, entries, entries) if a is b else right(a, b)


@wrong("csr_add_prepare", 7)
def wraps_cell_numbers(self, right, a, b):
    plan = right(a, b)
    keys = rows_of(self, plan.output).astype(np.int32) * np.int32(min(self.csr_shape(a)[1], 2**31 - 1))
    wrapped = self.csr_shape(a)[1] < 2**20 and (keys < 0).any()
    return dataclasses.replace(plan, left_entries=plan.left_entries[::-1]) if wrapped else plan


@wrong("csr_add", 4)
def skips_a_zero_coefficient(self, right, plan, a, b, alpha, beta):
    return right(plan, a, np.zeros_like(b) if beta == 0 else b, alpha, beta)


@wrong("csr_add", 20)
def conjugates_alpha(self, right, plan, a, b, alpha, beta):
    return right(plan, a, b, alpha.conjugate(), beta)


@wrong("csr_add", 6)
def rounds_alpha_to_float32(self, right, plan, a, b, alpha, beta):
    return right(plan, a, b, float(np.float32(alpha)) if isinstance(alpha, float) else alpha, beta)


@wrong("csr_add", 5)
def scales_in_place(self, right, plan, a, b, alpha, beta):
    result = right(plan, a, b, alpha, beta)
    if a.flags.writeable and a is not b:
        a *= alpha
    return result


@wrong("csr_product_pattern", 3)
def drops_cancelled_entries(self, right, a, b):
    right(a, b)
    left, other = (tensor(self, h).to_scipy() if h.values is not None else None for h in (a, b))
    return right(a, b) if left is None or other is None else sc.CsrTensor.from_scipy(left @ other, backend=self).handle


@wrong("csr_product_pattern", 21)
def counts_terms_in_a_byte(self, right, a, b):
    if self.csr_shape(right(a, b))[1] > 10**6:
        return right(a, b)
    left, other = (tensor(self, h, np.ones(self.csr_nnz(h))).to_scipy().astype(bool).astype(np.uint8) for h in (a, b))
    return sc.CsrTensor.from_scipy(left @ other, backend=self).handle


@wrong("csr_sampled_sparse_matmul", 22)
def conjugates_when_both_are_flagged(self, right, p, a, x, b, y, *flags):
    return right(p, a, x.conj() if all(flags) else x, b, y, *flags)


@wrong("csr_sampled_sparse_matmul", 2)
def serves_one_duplicate(self, right, p, *arguments):
    return p.kernels.hide_shadowed(p.pattern, right(p, *arguments))


@wrong("csr_sampled_sparse_matmul", 4)
def treats_absent_as_zero(self, right, p, a, x, b, y, *flags):
    return right(p, a, x, b, y, *flags) + (0 * y).sum()


@wrong("csr_sampled_sparse_matmul", 8)
def expands_every_term(self, right, p, a, x, b, y, *flags):
    result = right(p, a, x, b, y, *flags)
    np.ones(min(len(x) * len(y) // max(1, self.csr_shape(b)[0]), 10**7))
    return result


@wrong("csr_matmul", 4)
def skips_stored_zeros(self, right, handle, values, rhs, transpose):
    result = right(handle, values, rhs, transpose)
    return np.nan_to_num(result, posinf=np.inf, neginf=-np.inf) if not values.any() else result


@wrong("csr_matmul", 23)
def drops_a_tail_of_one(self, right, handle, values, rhs, transpose):
    result = right(handle, values, rhs, transpose)
    if result.shape[1] > 64 and result.shape[1] % 64 == 1:
        result[:, -1] = 0
    return result


@wrong("csr_matmul", 5)
def ignores_fortran_order(self, right, handle, values, rhs, transpose):
    return right(handle, values, rhs.ravel("K").reshape(rhs.shape) if rhs.flags.f_contiguous else rhs, transpose)


@wrong("csr_matmul", 6)
def computes_in_single(self, right, handle, values, rhs, transpose):
    return right(handle, values.astype(np.float32).astype(float) if values.dtype == float else values, rhs, transpose)


@wrong("csr_matmul", 6)
def flushes_small_results(self, right, *arguments):
    result = right(*arguments)
    return np.where(abs(result) < 1e-15, 0, result)


@wrong("csr_matmul", 7)
def counts_a_row_in_16_bits(self, right, handle, values, rhs, transpose):
    right(handle, values, rhs, transpose)
    place = np.arange(len(values)) - self.csr_indices(handle)[0][rows_of(self, handle)]
    return right(handle, np.where(place < 2**16, values, 0), rhs, transpose)


@wrong("csr_matmul", 11)
def caches_values_by_identity(self, right, handle, values, rhs, transpose):
    if getattr(self, "seen", None) is not values:
        self.seen, self.kept = values, values.copy()
    return right(handle, self.kept, rhs, transpose)


@wrong("csr_matmul", 11)
def reuses_its_output_buffer(self, right, *arguments):
    return pools_its_buffers(self, right, *arguments)


def only_when_large(rule, mistake, is_large):
    """Register a mistake in `csr_matmul` that is made only past a size."""

    def replacement(self, right, handle, values, rhs, transpose):
        chosen = functools.partial(mistake, self, right) if is_large(values, rhs) else right
        return chosen(handle, values, rhs, transpose)

    replacement.__name__ = f"{mistake.__name__}_when_{is_large.__name__}"
    globals()[replacement.__name__] = wrong("csr_matmul", rule)(replacement)


def wide(values, rhs):
    return rhs.size >= 2**20


def long(values, rhs):
    return values.size >= 2**16


def pools_its_buffers(self, right, *arguments):
    result = right(*arguments)
    buffer = vars(self).setdefault("buffers", {}).setdefault((result.shape, result.dtype), result)
    buffer[...] = result
    return buffer


def multiplies_in_half_precision(self, right, handle, values, rhs, transpose):
    return right(handle, values.astype(np.float16).astype(values.dtype), rhs, transpose)


def drops_stored_zeros(self, right, handle, values, rhs, transpose):
    return right(*tensor(self, handle, values).filter(values != 0).into_parts(), rhs, transpose)


def keeps_the_first_values(self, right, handle, values, rhs, transpose):
    return right(handle, vars(self).setdefault("packed", {}).setdefault(handle, values.copy()), rhs, transpose)


for _is_large in (wide, long):
    only_when_large(34, pools_its_buffers, _is_large)
    only_when_large(6, multiplies_in_half_precision, _is_large)
    only_when_large(4, drops_stored_zeros, _is_large)
    only_when_large(11, keeps_the_first_values, _is_large)


@wrong("csr_matmul", 9)
def varies_in_the_last_bit(self, right, handle, values, rhs, transpose, calls=itertools.count()):  # noqa: B008
    result = right(handle, values, rhs, transpose)
    inexact = result.dtype.kind == "f" and (values * 2 % 1).any() and np.isfinite(result).all()
    return np.nextafter(result, np.inf) * (result != 0) if inexact and next(calls) % 2 else result


@wrong("csr_matmul", 10)
def promotes_mixed_dtypes(self, right, handle, values, rhs, transpose):
    return right(handle, values, rhs.astype(values.dtype), transpose)


@wrong("csr_sampled_matmul", 24)
def uses_vdot(self, right, handle, lhs, rhs):
    return right(handle, lhs.conj(), rhs)


@wrong("csr_sampled_matmul", 8)
def forms_the_dense_product(self, right, handle, lhs, rhs):
    result = right(handle, lhs, rhs)
    return result if lhs.shape[0] * rhs.shape[1] > 10**8 else self.csr_gather(handle, lhs @ rhs)


@wrong("csr_sampled_matmul", 6)
def accepts_float16(self, right, handle, lhs, rhs):
    return right(handle, *(x.astype(np.float32) if x.dtype == np.float16 else x for x in (lhs, rhs)))


@wrong("csr_gather", 10)
def accepts_a_larger_matrix(self, right, handle, dense):
    rows, columns = self.csr_shape(handle)
    return right(handle, dense[:rows, :columns] if dense.ndim == 2 else dense)


@wrong("csr_gather", 8)
def copies_its_operand(self, right, handle, dense):
    return right(handle, dense.copy())


@wrong("csr_scatter_add", 2)
def assigns_instead_of_adding(self, right, handle, values):
    return self.csr_to_dense(handle, values)


@wrong("csr_scatter_add", 6)
def widens_like_bincount(self, right, handle, values):
    return right(handle, values).astype(np.promote_types(values.dtype, float))


@wrong("csr_to_dense", 3)
def lets_no_zero_win(self, right, handle, values):
    result, stored = right(handle, values), values != 0
    result[rows_of(self, handle)[stored], self.csr_indices(handle)[1][stored]] = values[stored]
    return result


@wrong("csr_to_dense_backward", 4)
def masks_by_multiplying(self, right, handle, grad):
    return self.csr_gather(handle, grad) * right(handle, np.broadcast_to(np.ones(1, grad.dtype), grad.shape))


@wrong("scatter_reduce", 15)
def starts_the_maximum_at_zero(self, right, values, index, size, op):
    return np.maximum(right(values, index, size, op), 0) if op == "max" else right(values, index, size, op)


@wrong("from_host", 14)
def narrows_int64(self, right, array, device):
    return right(array.astype(np.int32) if array.dtype == np.int64 and array.ndim == 2 else array, device)


@wrong("take_entries", 27)
def wraps_long_index_arrays(self, right, values, index):
    return values[index[np.arange(len(index)) % 8192]]


@wrong("csr_add_prepare", 19)
def compares_only_the_indices(self, right, a, b):
    plan = right(a, b)
    same = np.array_equal(self.csr_indices(a)[1], self.csr_indices(b)[1])
    return dataclasses.replace(plan, right_entries=plan.left_entries) if same else plan


@wrong("csr_sampled_matmul", 24)
def adds_zero_times_the_stored_values(self, right, handle, lhs, rhs):
    return right(handle, lhs, rhs) + 0 * self.csr_values(handle).real.astype(np.float32)


@wrong("csr_matmul", 4)
def goes_dense_when_fairly_full(self, right, handle, values, rhs, transpose):
    result, (rows, columns) = right(handle, values, rhs, transpose), self.csr_shape(handle)
    if min(rows, columns) < 32 or 4 * len(values) < rows * columns or transpose:
        return result
    return self.csr_scatter_add(handle, values) @ rhs


@wrong("csr_matmul", 7)
def has_no_64_bit_kernel(self, right, handle, *arguments):
    return right(handle, *arguments) * (self.csr_indices(handle)[1].dtype == np.int32)


@wrong("csr_matmul", 23)
def skips_itself(self, right, *arguments):
    pytest.skip("to do")


@wrong("csr_matmul", 29)
def keeps_the_first_matrix_of_a_batch(self, right, handle, values, rhs, transpose):
    return right(
        handle, values.base[0] if getattr(values.base, "shape", ()) == (2, len(values)) else values, rhs, transpose
    )


@wrong("csr_extreme_matmul", 30, ReferenceBackend)
def counts_absent_entries_as_zero(self, right, handle, values, rhs, op):
    return (np.maximum if op == "max" else np.minimum)(right(handle, values, rhs, op), 0)


@wrong("csr_extreme_matmul", 30, ReferenceBackend)
def merges_duplicates_first(self, right, handle, values, rhs, op):
    return right(*tensor(self, handle, values).coalesce().into_parts(), rhs, op)


@wrong("csr_extreme_matmul", 30, ReferenceBackend)
def passes_over_nan(self, right, handle, values, rhs, op):
    return right(handle, values, np.where(np.isnan(rhs), 0, rhs), op)


@wrong("csr_extreme_matmul", 30, ReferenceBackend)
def takes_infinity_for_an_empty_row(self, right, *arguments):
    result = right(*arguments)
    return np.where(np.isinf(result), 0, result)


@wrong("csr_extreme_entries", 30, ReferenceBackend)
def gives_a_tie_to_the_last(self, right, handle, values, rhs, op):
    return right(handle, values * (1 + 2.0**-20 * np.arange(len(values), dtype=values.dtype)), rhs, op)


@wrong("csr_softmax", 31, ReferenceBackend)
def shifts_by_the_overall_maximum(self, right, handle, scores):
    right(handle, scores)
    rows, powers = rows_of(self, handle), np.exp(scores - scores.max(initial=0))
    return (powers / np.bincount(rows, powers)[rows]).astype(scores.dtype)


@wrong("csr_softmax", 31, ReferenceBackend)
def spreads_a_masked_row_evenly(self, right, handle, scores):
    return right(handle, np.maximum(scores, np.finfo(scores.dtype).min))


@wrong("csr_softmax_derivative", 31, ReferenceBackend)
def keeps_only_the_diagonal(self, right, handle, weights, direction):
    return weights * (1 - weights) * direction


@wrong("differentiate", 28, TorchBackend)
def forgets_to_record_gathers(self, right, context, primitive, *args):
    return right(context, primitive, *args).detach() if primitive.name == "gather" else right(context, primitive, *args)


# Sums without a plan. `ScipyBackend` has none, so these are made of its methods.


def plain_sum(self, left, a, right, b, alpha, beta):
    if a.ndim != 1 or b.ndim != 1:
        return NotImplemented
    plan = self.csr_add_prepare(left, right)
    return plan.output, self.csr_add(plan, a, b, alpha, beta)


def first_seen(self, key, array):
    """Return a copy of the array as it was when `key` was first seen. The key is kept alive, so its id is unique."""
    return vars(self).setdefault("seen", {}).setdefault((id(key), array.shape), (key, array.copy()))[1]


@wrong("csr_plain_add", 11)
def serves_only_repeats_and_with_the_old_values(self, right, left, a, other, b, alpha, beta):
    is_new = (id(left), a.shape) not in vars(self).get("seen", {})
    kept = first_seen(self, left, a)
    return NotImplemented if is_new else plain_sum(self, left, kept, other, b, alpha, beta)


@wrong("csr_plain_add", 5)
def writes_and_then_declines(self, right, left, values, *rest):
    if values.flags.writeable:
        values.sort()
    return NotImplemented


@wrong("csr_plain_add", 11)
def keeps_the_right_values_of_a_sum(self, right, left, a, other, b, alpha, beta):
    return plain_sum(self, left, a, other, first_seen(self, other, b), alpha, beta)


@wrong("csr_plain_add", 3)
def prunes_a_sum(self, right, *arguments):
    handle, values = plain_sum(self, *arguments)
    return tensor(self, handle, values).eliminate_zeros().into_parts()


@wrong("csr_plain_add", 29)
def adds_only_the_first_of_a_batch(self, right, left, a, other, b, alpha, beta):
    return plain_sum(self, left, a[0] if a.ndim == 2 else a, other, b, alpha, beta)


# Batches


def one_by_one(self, method, arguments, source=lambda at: at):
    """Return the batch's results, with matrix `source(at)` in place `at`."""
    length = next(len(argument) for argument in arguments if isinstance(argument, np.ndarray))
    matrices = ([x[source(at)] if isinstance(x, np.ndarray) else x for x in arguments] for at in range(length))
    return np.stack([getattr(self, method)(*matrix) for matrix in matrices])


@wrong("csr_batched", 35, ReferenceBackend)
def wraps_after_eight_matrices(self, right, method, *arguments):
    return one_by_one(self, method, arguments, lambda at: at % 8)


@wrong("csr_batched", 35, ReferenceBackend)
def counts_softmax_batches_in_a_byte(self, right, method, *arguments):
    if method != "csr_softmax_derivative":
        return NotImplemented
    return one_by_one(self, method, arguments, lambda at: at % 256)


@wrong("csr_batched", 35, ReferenceBackend)
def takes_one_shared_operand_for_all(self, right, method, *arguments):
    shared = any(isinstance(x, np.ndarray) and x.size and x.strides[0] == 0 for x in arguments)
    return one_by_one(self, method, arguments, lambda at: 0 if shared else at)


@wrong("csr_batched", 4, ReferenceBackend)
def lets_nan_into_other_matrices(self, right, method, *arguments):
    results = one_by_one(self, method, arguments)
    return results + 0 * results[:1]


# Sorting


def sorted_by(self, keys, rows, columns, shape):
    order = np.argsort(keys, kind="stable")
    handle, _, slots = ScipyBackend.csr_sort_coordinates(self, rows, columns, shape)
    return handle, order, slots


def true_ranks(rows, columns):
    return np.argsort(np.lexsort((columns, rows)))


@wrong("csr_sort_coordinates", 7)
def makes_keys_in_the_dtype_given(self, right, rows, columns, shape):
    keys = rows * shape[1] + columns if rows.dtype == np.int32 else true_ranks(rows, columns)
    return sorted_by(self, keys, rows, columns, shape)


@wrong("csr_sort_coordinates", 7)
def makes_64_bit_keys(self, right, rows, columns, shape):
    return sorted_by(self, rows.astype(np.uint64) * shape[1] + columns.astype(np.uint64), rows, columns, shape)


@wrong("csr_sort_coordinates", 7)
def makes_64_bit_keys_when_long(self, right, rows, columns, shape):
    keys = rows.astype(np.int64) * shape[1] + columns if len(rows) > 10_000 else true_ranks(rows, columns)
    return sorted_by(self, keys, rows, columns, shape)


@wrong("csr_sort_coordinates", 7)
def packs_the_position_into_the_key(self, right, rows, columns, shape):
    if shape[0] * shape[1] >= 2**63:
        return right(rows, columns, shape)
    keys = (rows.astype(np.int64) * shape[1] + columns) * len(rows) + np.arange(len(rows))
    return sorted_by(self, keys, rows, columns, shape)


@wrong("csr_from_coo", 35)
def takes_negative_coordinates_from_the_end(self, right, rows, columns, values, shape):
    if not len(rows) or rows.max() >= shape[0] or columns.max() >= shape[1]:
        return NotImplemented
    handle, order, slots = self.csr_sort_coordinates(rows % shape[0], columns % shape[1], shape)
    return handle, self.scatter_reduce(
        values[order], np.arange(len(rows)) if slots is None else slots, self.csr_nnz(handle), "sum"
    )


@wrong("csr_from_coo", 35)
def keeps_one_of_each_duplicate(self, right, rows, columns, values, shape):
    if not len(rows) or min(rows.min(), columns.min()) < 0 or rows.max() >= shape[0] or columns.max() >= shape[1]:
        return NotImplemented
    handle, order, slots = self.csr_sort_coordinates(rows, columns, shape)
    return handle, values[order if slots is None else order[np.unique(slots, return_index=True)[1]]]


@wrong("csr_sort_coordinates", 36)
def reverses_duplicates(self, right, rows, columns, shape):
    handle, _, slots = right(rows, columns, shape)
    return handle, np.lexsort((-np.arange(len(rows)), columns, rows)), slots


@wrong("csr_sort_coordinates", 12)
def keeps_sorted_columns(self, right, rows, columns, shape):
    handle, order, slots = right(rows, columns, shape)
    if np.array_equal(handle.indices, columns) and handle.indices.dtype == columns.dtype:
        handle.indices = columns.view()
    return handle, order, slots


# Plans


@wrong("csr_held_arrays", 37)
def lists_copies(self, right, handle):
    return [array.copy() for array in right(handle)]


@wrong("csr_release_plans", 37)
def releases_nothing(self, right, handle):
    pass


@wrong("csr_release_plans", 37)
def clears_arrays_in_use(self, right, handle):
    for array in list(self.csr_held_arrays(handle))[2:]:
        owner = array if array.base is None else array.base
        owner.flags.writeable = True
        owner[...] = 0
    right(handle)


# Bound functions, beside public methods that are right


def wrong_when_bound(method, rule):
    def register(mistake):
        def bind(self, right, name, *arguments):
            found = right(name, *arguments)
            return functools.partial(mistake, self, found) if name == method else found

        bind.__name__ = mistake.__name__
        return wrong("bind", rule)(bind)

    return register


@wrong("bind", 11)
def keeps_the_values_that_it_was_bound_for(self, right, name, *arguments):
    found = right(name, *arguments)
    if name != "csr_matmul" or found is None:
        return found
    return lambda handle, values, *rest: found(handle, arguments[1], *rest)


@wrong_when_bound("csr_matmul", 11)
def keeps_the_first_values_of_a_pattern(self, right, handle, values, *rest):
    return self.csr_matmul(handle, first_seen(self, handle, values), *rest)


@wrong_when_bound("csr_matmul", 35)
def drops_the_tail_of_a_wide_operand(self, right, handle, values, rhs, transpose):
    width = rhs.shape[1]
    return self.csr_matmul(handle, values, rhs * (np.arange(width) < (width // 32 * 32 or width)), transpose)


@wrong_when_bound("csr_matmul", 11)
def trusts_that_values_never_change(self, right, handle, values, rhs, transpose):
    return self.csr_matmul(handle, first_seen(self, values, values), rhs, transpose)


@wrong_when_bound("csr_sampled_matmul", 5)
def trusts_the_layout(self, right, handle, lhs, rhs):
    return self.csr_sampled_matmul(handle, lhs.ravel("K").reshape(lhs.shape), rhs)


@wrong_when_bound("csr_add", 4)
def trusts_a_zero_coefficient(self, right, plan, a, b, alpha, beta):
    return right(plan, a, np.zeros_like(b) if beta == 0 else b, alpha, beta)


@wrong_when_bound("csr_scatter_add", 6)
def trusts_single_precision(self, right, handle, values):
    return right(handle, values.astype(np.complex64).astype(complex) if values.dtype == complex else values)


@wrong_when_bound("csr_gather", 35)
def declines_a_required_method(self, right, handle, dense):
    return self.csr_gather(handle, dense) if self.csr_nnz(handle) else NotImplemented


@wrong_when_bound("csr_gather", 34)
def lends_a_full_matrix(self, right, handle, dense):
    result = right(handle, dense)
    return dense.reshape(-1) if np.array_equal(result, dense.reshape(-1)) else result


@wrong_when_bound("take_entries", 11)
def answers_for_a_take_that_it_lacks(self, right, values, index):
    return first_seen(self, values, values)[index]


@wrong_when_bound("csr_transpose_with_permutation", 18)
def lends_the_inverse_permutation(self, right, handle):
    transposed, permutation = right(handle)
    return transposed, np.argsort(permutation)


# Subsets and lines


@wrong("csr_take_rows", 40)
def takes_each_row_once(self, right, handle, rows, values):
    return right(handle, np.unique(rows), values)


@wrong("csr_take_columns", 40)
def sorts_the_columns_asked_for(self, right, handle, columns, values):
    return right(handle, np.sort(columns), values)


@wrong("csr_take_columns", 34)
def lends_the_values_of_all_columns(self, right, handle, columns, values):
    taken, moved = right(handle, columns, values)
    return taken, moved if values is None else or_an_equal_input(moved, values)


@wrong("csr_filter", 4)
def drops_zeros_while_it_filters(self, right, handle, keep, values):
    return right(handle, keep if values is None else keep & (values != 0), values)


@wrong("csr_intersect", 40)
def mixes_up_left_and_right(self, right, first, second):
    return right(second, first)


@wrong("csr_cells", 40)
def reads_the_last_duplicate(self, right, handle, values, rows, columns):
    return self.csr_to_dense(handle, values)[rows, columns]


@wrong("csr_line_sum", 41)
def sums_empty_rows_by_reduceat(self, right, handle, values, axis):
    starts = self.csr_indices(handle)[0][:-1]
    return right(handle, values, axis) if axis else np.add.reduceat(np.append(values, values.dtype.type(0)), starts)


@wrong("csr_scale_lines", 41)
def scales_a_square_by_rows(self, right, handle, values, vector, axis):
    rows, columns = self.csr_shape(handle)
    return right(handle, values, vector, 0 if rows == columns else axis)


# The other optional kernels


@wrong("take_entries", 11)
def keeps_an_index_array(self, right, values, index):
    return values[first_seen(self, index, index)]


@wrong("csr_softmax", 11, ReferenceBackend)
def keeps_its_scores(self, right, handle, scores):
    return right(handle, first_seen(self, scores, scores))


@wrong("csr_softmax_derivative", 5, ReferenceBackend)
def works_in_the_direction(self, right, handle, weights, direction):
    result = right(handle, weights, direction)
    if direction.flags.writeable and not direction.flags.c_contiguous:
        direction *= weights
    return result


@wrong("csr_extreme_entries", 7, ReferenceBackend)
def numbers_entries_in_16_bits(self, right, *arguments):
    return right(*arguments).astype(np.int16).astype(np.int64)


# Shared memory


def or_an_equal_input(result, *inputs):
    """Return an input in place of the result, if it has the same numbers."""
    equal = (x.reshape(result.shape) for x in inputs if np.array_equal(x.reshape(-1), result.reshape(-1)))
    return next(equal, result)


@wrong("csr_matmul", 34)
def returns_the_operand_of_an_identity(self, right, handle, values, rhs, transpose):
    return or_an_equal_input(right(handle, values, rhs, transpose), rhs)


@wrong("csr_matmul", 34)
def shares_its_zeros(self, right, handle, values, rhs, transpose):
    result = right(handle, values, rhs, transpose)
    return result if len(values) else first_seen(self, handle, result)


@wrong("csr_add", 34)
def returns_the_only_summand(self, right, plan, a, b, alpha, beta):
    result = right(plan, a, b, alpha, beta)
    return result if len(b) else or_an_equal_input(result, a)


@wrong("csr_sampled_sparse_matmul", 34)
def returns_the_other_factor(self, right, p, a, x, b, y, *flags):
    return or_an_equal_input(right(p, a, x, b, y, *flags), y)


@wrong("csr_to_dense", 34)
def views_full_values_read_only(self, right, handle, values):
    result = or_an_equal_input(right(handle, values), values).view()
    result.flags.writeable = False
    return result


@wrong("csr_scatter_add", 34)
def copies_from_its_first_result(self, right, handle, values):
    results = vars(self).setdefault("results", {})
    key = handle, values.tobytes()
    return results[key].copy() if key in results else results.setdefault(key, right(handle, values))


@wrong("csr_add_prepare", 34)
def gives_both_sides_one_array(self, right, a, b):
    plan = right(a, b)
    entries = np.array(plan.left_entries)
    same = np.array_equal(entries, plan.right_entries)
    return dataclasses.replace(plan, left_entries=entries, right_entries=entries) if same else plan


@wrong("scatter_reduce", 34)
def skips_an_identity_scatter(self, right, values, index, size, op):
    return values if np.array_equal(index, np.arange(size)) else right(values, index, size, op)


@wrong("take_entries", 34)
def skips_an_identity_take(self, right, values, index):
    return values if np.array_equal(index, np.arange(len(values))) else values[index]


@wrong("csr_plain_add", 34)
def hands_back_the_right_summand(self, right, left, a, other, b, alpha, beta):
    handle, values = plain_sum(self, left, a, other, b, alpha, beta)
    return handle, or_an_equal_input(values, b)


@wrong_when_bound("csr_matmul", 34)
def hands_back_the_operand_when_bound(self, right, handle, values, rhs, transpose):
    return or_an_equal_input(self.csr_matmul(handle, values, rhs, transpose), rhs)


@wrong("csr_batched", 34, ReferenceBackend)
def hands_back_a_stack(self, right, method, *arguments):
    return or_an_equal_input(one_by_one(self, method, arguments), *(x for x in arguments if isinstance(x, np.ndarray)))


@wrong("csr_extreme_matmul", 34, ReferenceBackend)
def hands_back_the_only_candidates(self, right, handle, values, rhs, op):
    return or_an_equal_input(right(handle, values, rhs, op), rhs)


# Autodiff that is right at first order


@wrong("differentiate", 38, TorchBackend)
def detaches_cotangents(self, right, *arguments):
    result = right(*arguments)
    if result.requires_grad:
        result.register_hook(lambda grad: None if grad is None else grad.detach())
    return result


@wrong("differentiate", 38, TorchBackend)
def records_nothing_in_the_backward_pass(self, right, *arguments):
    result = right(*arguments)
    return result.detach() if torch._C._current_graph_task_id() >= 0 else result


@wrong("differentiate", 38, TorchBackend)
def takes_the_softmax_derivative_as_constant_in_the_weights(self, right, context, primitive, first, *rest):
    return right(context, primitive, first.detach() if primitive.name == "softmax_derivative" else first, *rest)


class Namespace:
    def __init__(self, **replaced):
        vars(self).update(replaced)

    def __getattr__(self, name):
        return getattr(np, name)


def wrong_namespace(name, rule, **replaced):
    kind = type(name, (ScipyBackend,), {"xp": Namespace(**replaced), "name": name, "__module__": __name__})
    WRONG[name], globals()[name] = (kind, "StructuredTensor", rule), kind


wrong_namespace("reshapes_in_memory_order", 32, reshape=lambda x, shape: np.reshape(x, shape, order="A"))
wrong_namespace("conjugates_in_matmul", 33, matmul=lambda x, y: np.conj(x) @ y)
