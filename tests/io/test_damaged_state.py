"""A damaged pickle or state dict gives one of our errors, and changes nothing."""

import numpy as np
import pytest
import torch

import sparsecore as sc
from sparsecore.nn import CsrParameter

JUNK = ["junk", 1.5, -1, {"a": 1}, object(), [[1], [1, 2]], np.array([None, 1]), np.array(["a", "b"])]
STATEFUL = {
    "CsrTensor": lambda size: sc.eye(size, backend="scipy"),
    "StructuredTensor": lambda size: sc.StructuredTensor.from_diagonal(np.ones(size), backend="scipy"),
}


def assert_refused(kind, state, error=sc.SparseError, message=None):
    target = STATEFUL[kind](3)
    with pytest.raises(error, match=message):
        target.__setstate__(state)
    assert target.to_dense().tolist() == np.eye(3).tolist()


@pytest.mark.parametrize("kind", STATEFUL)
def test_a_pickle_that_lacks_a_key_names_it(kind):
    state = STATEFUL[kind](2).__getstate__()
    for lost in state:
        rest = {key: value for key, value in state.items() if key != lost}
        assert_refused(kind, rest, sc.FormatError, f"damaged.*{lost}")


@pytest.mark.parametrize("kind", STATEFUL)
@pytest.mark.parametrize("junk", JUNK, ids=range(len(JUNK)))
def test_junk_anywhere_in_a_pickle_is_refused(kind, junk):
    state = STATEFUL[kind](2).__getstate__()
    assert_refused(kind, junk, sc.FormatError, "damaged")
    # A string may name a preferred device of another machine.
    for key in state.keys() - ({"preferred_compute_device"} if isinstance(junk, str) else set()):
        assert_refused(kind, {**state, key: junk})


@pytest.mark.parametrize("key", ["values", "dtype"])
def test_nothing_is_made_up_for_a_none_in_a_pickle(key):
    assert_refused("CsrTensor", {**STATEFUL["CsrTensor"](2).__getstate__(), key: None}, sc.FormatError, key)


@pytest.mark.parametrize("change", [{"on_host": "yes"}, {"on_host": True, "payload": np.arange(2)}])
def test_a_payload_that_stays_on_the_host_is_validated_too(change):
    state = STATEFUL["StructuredTensor"](2).__getstate__()
    assert_refused("StructuredTensor", {**state, **change}, sc.FormatError, "on_host")


@pytest.mark.parametrize("junk", JUNK, ids=range(len(JUNK)))
@pytest.mark.parametrize(
    "make",
    [
        lambda: sc.CsrData([0, 1, 2], [0, 1], [1, 2], (2, 2)),
        lambda: sc.Assembler([0, 1], [0, 1], (2, 2), backend="scipy"),
    ],
    ids=["CsrData", "Assembler"],
)
def test_junk_in_a_pickled_call_of_a_constructor_is_refused(make, junk):
    rebuild, arguments = make().__reduce__()
    for at in range(len(arguments)):
        with pytest.raises(sc.SparseError):
            rebuild(*arguments[:at], junk, *arguments[at + 1 :])
    for keyword in rebuild.keywords:
        with pytest.raises(sc.SparseError):
            rebuild(*arguments, **{keyword: junk})


def model(size):
    return torch.nn.Sequential(CsrParameter(size * sc.eye(size, backend="torch")))


def assert_not_loaded(state, error, message, assign=False):
    target = model(3)
    before = {key: value.tolist() for key, value in target.state_dict().items()}
    with pytest.raises(error, match=message):
        target.load_state_dict(state, assign=assign)
    assert {key: value.tolist() for key, value in target.state_dict().items()} == before


@pytest.mark.parametrize("assign", [False, True])
@pytest.mark.parametrize("key", ["0.indptr", "0.indices", "0.shape", "0.values"])
def test_junk_in_a_state_dict_is_refused_and_nothing_changes(key, assign):
    state = model(2).state_dict()
    good = state[key]
    for junk in [*JUNK, None, good.to("meta"), good.to_sparse(), good[0], good[:1]]:
        assert_not_loaded({**state, key: junk}, sc.SparseError, r"load_state_dict: 0\.", assign)


@pytest.mark.parametrize(
    ("values", "assign", "message"),
    [
        (np.ones(2, np.float32), False, "must be a torch.Tensor"),
        ([1.0, 1.0], False, "must be a torch.Tensor"),
        (torch.tensor([1j, 1j]), False, "imaginary parts"),
        (torch.tensor([1, 1]), True, "real or complex"),
    ],
)
def test_values_that_torch_would_not_load_whole_are_refused_first(values, assign, message):
    assert_not_loaded({**model(2).state_dict(), "0.values": values}, sc.DTypeError, message, assign)


@pytest.mark.parametrize("key", ["0.indptr", "0.indices", "0.shape", "0.values"])
def test_a_misspelled_key_is_reported_as_torch_does_and_nothing_changes(key):
    state = model(2).state_dict()
    state[f"{key}_"] = state.pop(key)
    assert_not_loaded(state, RuntimeError, f'(?s)Missing.*"{key}".*Unexpected.*"{key}_"')
    assert tuple(model(3).load_state_dict(state, strict=False)) == ([key], [f"{key}_"])


def test_an_extra_key_is_reported_as_torch_does():
    state, target = {**model(2).state_dict(), "0.extra": torch.ones(1)}, model(3)
    assert tuple(target.load_state_dict(state, strict=False)) == ([], ["0.extra"])
    assert target[0]().to_dense().tolist() == [[2, 0], [0, 2]]
    with pytest.raises(RuntimeError, match=r'Unexpected.*"0\.extra"'):
        target.load_state_dict(state)
