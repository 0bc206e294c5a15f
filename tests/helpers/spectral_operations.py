"""Functions of a matrix that have a first derivative only, each beside its dense definition in torch."""

import torch
from systems import dense_matrix, untidy

import sparsecore as sc
from sparsecore.linalg import eigsh, factorize, logdet, truncated_svd

SIZE = 64


def _mass(A):
    return A * A.conj()


def _pencil(D):
    root = torch.linalg.inv(torch.linalg.cholesky(D * D.conj()))
    return torch.linalg.eigvalsh(root @ D @ root.mH)


SPECTRAL = {
    "eigsh": (lambda A: eigsh(A, 2)[0], lambda D: torch.linalg.eigvalsh(D)[-2:]),
    "shifted": (lambda A: eigsh(A, 2, sigma=0)[0], lambda D: torch.linalg.eigvalsh(D)[:2]),
    "mass": (lambda A: eigsh(A, 2, _mass(A), 0.0)[0], lambda D: _pencil(D)[:2]),
    "svd": (lambda A: truncated_svd(A[:9], 3)[1], lambda D: torch.linalg.svdvals(D[:9])[:3]),
    "pca": (lambda A: truncated_svd(A, 2, True)[1], lambda D: torch.linalg.svdvals(D - D.mean(0))[:2]),
    "logdet": (logdet, lambda D: torch.linalg.slogdet(D)[1]),
    "factors": (lambda A: factorize(A).logdet(), lambda D: torch.linalg.slogdet(D)[1]),
}
WITHOUT_DERIVATIVE = {
    "eigenvectors": lambda A: eigsh(A, 2)[1],
    "with a mass": lambda A: eigsh(A, 2, _mass(A))[1],
    "left vectors": lambda A: truncated_svd(A, 2)[0],
    "right vectors": lambda A: truncated_svd(A, 2)[2],
    "selected inverse": lambda A: factorize(A).selected_inverse().values,
}


def matrix(backend, dtype="float64"):
    return untidy(dense_matrix("definite", SIZE, dtype), backend=backend)


def dense_gradient(name, dtype="float64"):
    """Return the sum of the squared results, and its gradient in torch's convention."""
    A = matrix("torch", dtype)
    values = A.values.requires_grad_()
    cells = tuple(index.long() for index in sc.CsrTensor.to_coo(A)[:2])
    loss = (SPECTRAL[name][1](values.new_zeros(A.shape).index_put(cells, values, accumulate=True)) ** 2).sum()
    return loss.item(), torch.autograd.grad(loss, values)[0].numpy()
