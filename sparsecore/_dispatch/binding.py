"""What is decided for a primitive on its first call with operands of some form."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from .._contract.aliases import Array
from .._contract.primitive import Primitive
from .._validate.sizes import SMALL_RESULT
from .arrays import BackendArrays
from .capabilities import declined
from .guards import require_result

Call: TypeAlias = Callable[..., Array]
"""A function of a primitive's arguments. It holds none of those that it was bound for, so a pattern can keep it."""

_MOST_FORMS = 64


def remember(calls: dict[Hashable, Call], form: Hashable, call: Call) -> Call:
    if len(calls) >= _MOST_FORMS:
        calls.clear()
    calls[form] = call
    return call


def bind_kernel(context: BackendArrays, primitive: Primitive, args: tuple[Any, ...]) -> Call:
    """Choose between the backend's kernel and the generic one, for valid arguments that are no batch."""
    shape = primitive.core_shape(*args)
    if len(shape) == 2 and shape[0] * shape[1] > SMALL_RESULT:
        require_result(context, primitive, shape, args[0])
    method, generic, count = primitive.method, primitive.kernel, len(primitive.ranks)
    arguments = primitive.method_arguments(args)
    own = declined if method is None or arguments is None else context.capabilities.bound(method.name, *arguments)
    if method is None or own is declined:
        return partial(generic, context)
    for_method: Callable[[tuple[Any, ...]], Any] = primitive.method_arguments
    if method.arguments is None and arguments[0] is args[count]:
        # The pattern is its own handle, so the arguments only change places.
        for_method = itemgetter(count, *range(count), *range(count + 1, len(args)))

    def call(*args: Any) -> Array:
        result = own(*for_method(args))
        if result is not NotImplemented:
            return result
        # A backend's kernel reports no overflow or NaN, so what stands in for it must not.
        with np.errstate(all="ignore"):
            return generic(context, *args)

    return call
