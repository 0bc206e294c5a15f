"""The partition function of an Ising model on a square lattice, as a network of copy tensors.

Each site is a copy tensor, which holds two numbers whatever its rank, and each bond is a 2x2 matrix.
"""

from __future__ import annotations

import itertools

import numpy as np

import sparsecore as sc

SPINS = np.array([1.0, -1.0])


def bonds(side: int) -> list[tuple[int, int]]:
    sites = np.arange(side * side).reshape(side, side)
    pairs = [(sites[:, :-1], sites[:, 1:]), (sites[:-1], sites[1:])]
    return [(int(a), int(b)) for first, second in pairs for a, b in zip(first.flat, second.flat, strict=True)]


def by_contraction(side: int, beta: float, field: float) -> float:
    # Any character outside ASCII is a subscript, so a network may have more legs than there are letters.
    labels = map(chr, itertools.count(0x4E00))
    legs, bond_terms = [""] * side**2, []
    for a, b in bonds(side):
        bond_terms.append(next(labels) + next(labels))
        legs[a] += bond_terms[-1][0]
        legs[b] += bond_terms[-1][1]
    sites = [sc.StructuredTensor.from_diagonal(np.exp(beta * field * SPINS), rank=len(term)) for term in legs]
    coupling = np.exp(beta * np.outer(SPINS, SPINS))
    return float(sc.einsum(",".join(legs + bond_terms) + "->", *sites, *[coupling] * len(bond_terms)).payload)


def by_brute_force(side: int, beta: float, field: float) -> float:
    states = np.array(list(itertools.product(SPINS, repeat=side**2)))
    energies = -sum(states[:, a] * states[:, b] for a, b in bonds(side)) - field * states.sum(axis=1)
    return float(np.exp(-beta * energies).sum())


if __name__ == "__main__":
    print(f"4x4: Z = {by_contraction(4, 0.4, 0.1):.6f}, and by brute force {by_brute_force(4, 0.4, 0.1):.6f}")
    print(f"10x10, or 2**100 states: log Z = {np.log(by_contraction(10, 0.4, 0.1)):.6f}")
