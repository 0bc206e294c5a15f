"""Which of a backend's methods are taken for hooks, and how often they are looked for."""

import functools
import itertools
from collections import Counter

import numpy as np
import pytest
from bare_backend import Bare
from support import assert_same, random_tensor, summed

import sparsecore as sc
from sparsecore.extensions import capabilities_of


def workload(a):
    x = np.ones((4, 2))
    return a @ x, a.with_values(np.stack([a.values] * 2)) @ x, (a + a.T).softmax().scatter_add(), a.coalesce().sum(0)


def refuse(self):
    pytest.fail("it was taken for a hook")


@functools.wraps(refuse)
def decorated(*arguments):
    return refuse(*arguments)


HOOKS = ["synchronize", "total_memory", "beside", "differentiate", "eagerly", "autocast", "make_token", "csr_batched"]
HOOKS += ["csr_plain_add", "csr_softmax", "csr_line_sum", "take_entries", "bind", "record"]


@pytest.mark.parametrize("method", [refuse, decorated], ids=["method", "decorated"])
@pytest.mark.parametrize("name", HOOKS)
def test_a_hook_with_a_mistyped_signature_is_refused_with_both_signatures(name, method):
    with pytest.raises(sc.BackendError, match=rf"has {name}\(\), but sparsecore calls {name}\(\w+"):
        sc.eye(2, backend=type("Mistyped", (Bare,), {name: method})())


@pytest.mark.parametrize(
    ("name", "member"),
    [*itertools.product([*HOOKS, "array_type"], ["text", 3, None]), ("array_type", refuse), ("array_type", decorated)],
)
def test_a_member_that_only_shares_a_hooks_name_is_left_alone(name, member):
    backend = type("Namesake", (Bare,), {name: member})()
    assert not capabilities_of(backend).offers(name)
    for each in (backend, sc.checked(backend)):
        a = random_tensor(0, (4, 4), 9, backend=each)
        assert_same(workload(a)[0], summed(a) @ np.ones((4, 2)))


def test_a_hook_that_fits_is_called_without_the_rest_of_its_protocol():
    calls = []

    class Partial(Bare):
        def synchronize(self, device, stream=None):
            calls.append(device)

        def csr_softmax(self, handle, scores):
            return np.full_like(scores, 0.25)

    found = capabilities_of(backend := Partial())
    assert (found.devices.synchronize, found.offers("csr_softmax_derivative")) == (backend.synchronize, False)
    assert sc.eye(2, backend=backend).T.softmax().values.tolist() == [0.25, 0.25]
    assert set(calls) == {"cpu"}


def test_each_hook_is_looked_for_once():
    missed = Counter()

    class Counting(Bare):
        def __getattr__(self, name):
            missed[name] += 1
            raise AttributeError(name)

    backend = Counting()
    for seed in range(3):
        workload(random_tensor(seed, (4, 4), 9, backend=backend))
    assert {"synchronize", "csr_softmax", "csr_batched"} <= set(missed)
    assert set(missed.values()) == {1}


def test_a_declared_array_type_admits_its_other_subclasses():
    class Made(np.ndarray):
        pass

    class Declaring(Bare):
        array_type = np.ndarray

        def from_host(self, array, device):
            return array.view(Made)

    assert (sc.eye(2, backend=Declaring()) @ np.ones(2)).tolist() == [1, 1]
