"""The search for an order of contraction is seeded, and has a generator of its own."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import sparsecore as sc


def test_einsum_in_threads_leaves_the_global_generator_alone():
    labels = "abcdefghijklmnop"
    ring = ",".join(labels[at - 1] + labels[at] for at in range(len(labels))) + "->"

    def trace(size):
        return float(sc.einsum(ring, *[sc.StructuredTensor((size, size), (0, 1), np.eye(size))] * len(labels)).payload)

    before = random.getstate()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(trace, range(2, 10))) == list(range(2, 10))
    assert random.getstate() == before
