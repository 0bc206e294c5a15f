"""Working from coordinates directly: repeated assembly, and a product in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic

from ..._contract.aliases import Array, Device, DType, Operation
from ..._contract.pickling import by_public_name
from ..._pattern.plans import coordinates, places_in_transpose
from ..._pattern.remap import Remap
from ..._primitives.movement import remapped
from ..converting import formats
from ..converting.inputs import Inputs
from ..converting.transfer import describe_backend
from ..tensor import B_co, CsrTensor, assemble


def _slots(plan: Remap, transposed: bool) -> Array:
    a, given, order, slots = plan
    in_sorted_order = a.index.count_up(given, order) if slots is None else a.index.wide(slots)
    entries = a.context.backend.scatter_reduce(in_sorted_order, order, given, "sum")
    return a.index.wide(a.context.xp.take(a.cached(places_in_transpose), entries)) if transposed else entries


class Assembler(Generic[B_co]):
    """`from_coo` with the sorting done once, for matrices that are rebuilt on the same coordinates.

    With `sum_duplicates=False`, repeats stay apart. The keywords are those of the `CsrTensor` constructors. Every
    result shares one pattern and its plans.

    Examples
    --------
    >>> assembler = sc.Assembler([0, 1, 0], [0, 1, 0], (2, 2))
    >>> assembler.assemble([1.0, 2.0, 3.0]).values
    array([4., 2.])
    >>> assembler.slots
    array([0, 1, 0])
    """

    def __init__(
        self,
        rows: Any,
        cols: Any,
        shape: Sequence[int],
        sum_duplicates: bool = True,
        *,
        backend: B_co | str | None = None,
        device: Device = None,
        dtype: DType = None,
        operation: Operation = "none",
        index_base: int = 0,
    ) -> None:
        self._inputs = Inputs("Assembler", backend, device, dtype, operation, rows, cols)
        self._plan = formats.coordinate_plan(self._inputs, rows, cols, shape, index_base, sum_duplicates)
        self._sum_duplicates = bool(sum_duplicates)

    @property
    def slots(self) -> Any:
        """The entry of the result that each coordinate goes to, so that features of edges can follow their edges."""
        context = self._inputs.context
        slots = context.eagerly(_slots, self._plan, self._inputs.operation != "none")
        return context.adopted(slots, self._inputs.device)

    def assemble(self, values: Any) -> CsrTensor[B_co]:
        """Return the matrix with one of `values` added at each coordinate, in their original order."""
        inputs = self._inputs.for_operands()
        values = inputs.values(values, self._plan.given)
        return assemble(inputs.finish(remapped(self._plan, values)))

    def __repr__(self) -> str:
        pattern = self._plan.pattern
        return f"<Assembler of {self._plan.given} values into {pattern.nnz} entries, {pattern.context.backend.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        pattern, inputs = self._plan.pattern, self._inputs
        to_host = pattern.context.backend.to_host
        entries = to_host(pattern.context.eagerly(_slots, self._plan, False))
        rows, cols = (to_host(index)[entries] for index in coordinates(pattern))
        dtype = "bool" if inputs.asks_for_mask else pattern.context.names.get(inputs.dtype)
        options = {
            **describe_backend(inputs.context.backend, pattern.device),
            "dtype": dtype,
            "operation": inputs.operation,
            "sum_duplicates": self._sum_duplicates,
        }
        return by_public_name("sparsecore:Assembler", rows, cols, pattern.shape, **options)
