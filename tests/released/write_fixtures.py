"""Store one of everything that users can store, for later versions to open: `write_fixtures.py FOLDER`.

Run it on each release, into a folder named for its commit; `format_1` is that of 1e0f113. Never rewrite a folder.
"""

import pickle
import sys
from pathlib import Path

import torch
from torch_geometric.nn import GATConv

import sparsecore as sc
import sparsecore_backends
from sparsecore.nn import CsrParameter, SparseLinear
from sparsecore.pyg import accelerate

# Unsorted, with a duplicate, a stored zero and an empty row.
INDPTR, INDICES, VALUES, SHAPE = [0, 3, 3, 5], [2, 0, 2, 1, 3], [1.0, 2.0, 3.0, 0.0, 0.5], (3, 4)


def matrix(**options):
    return sc.CsrTensor.from_csr(INDPTR, INDICES, VALUES, SHAPE, **options)


def pickled_objects():
    batch = matrix().with_values(matrix().values * [[1], [1j]])
    return {
        "tensor_numpy": matrix(),
        "tensor_scipy": matrix(backend="scipy", dtype="float32"),
        "tensor_reference": matrix(backend="reference"),
        "tensor_torch": matrix(backend="torch", dtype="bfloat16"),
        "tensor_torch_native": matrix(backend=sparsecore_backends.TorchBackend(kernels="native")),
        "tensor_checked": matrix(backend=sc.checked("numpy")),
        "tensor_batch": batch,
        "data": matrix().to_data(index_base=1),
        "assembler": sc.Assembler([1, 2, 1], [3, 1, 3], (2, 3), index_base=1, operation="transpose", dtype="float32"),
        "structured": sc.StructuredTensor((2, 3, 2), (0, 1, 0), [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]),
        "structured_torch": sc.StructuredTensor.from_diagonal(torch.tensor([1.0, 2.0])),
        "memory_space": sc.MemorySpace.gpu(1),
        "backends": [sc.get_backend(name) for name in ("numpy", "scipy", "reference", "torch")],
        "error": sc.ShapeError("a message"),
        "option_error": option_error(),
        "tensor_jax": matrix(backend="jax"),
        "comparison": matrix() > 1,
        "solvers": [sc.linalg.LU(True, rtol=1e-6), sc.linalg.Triangular(False), sc.linalg.CG(1e-9, maxiter=7)],
        "functions": [sc.eye, sc.load, sc.einsum, sc.CsrTensor.from_coo],
        "classes": [sc.CsrData, sc.Assembler, sc.MemorySpace, sparsecore_backends.NumpyBackend],
    }


def option_error():
    try:
        matrix().to_dense(order="K")
    except ValueError as error:
        return error


class Solving(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.matrix = CsrParameter(sc.CsrTensor.from_dense(torch.tensor([[2.0, 1.0], [0.0, 4.0]])))

    def forward(self, b):
        return sc.linalg.solve(self.matrix(), b)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, thing in pickled_objects().items():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(thing))
    model = torch.nn.Sequential(CsrParameter(matrix(backend="torch")))
    torch.save(model.state_dict(), folder / "state_dict.pt")
    torch.save(model, folder / "model.pt")
    torch.save(matrix(backend="torch"), folder / "tensor.pt")
    layer = SparseLinear(matrix(backend="torch"), torch.tensor([1.0, 2.0, 3.0]))
    torch.save(layer.state_dict(), folder / "linear_state_dict.pt")
    torch.save(layer, folder / "linear.pt")
    torch.manual_seed(0)
    torch.save(accelerate(GATConv(4, 4, heads=2)), folder / "accelerated.pt")
    graph = torch.export.export(Solving(), (torch.ones(2),))
    for node in graph.graph.nodes:
        # It holds the paths of the machine.
        node.meta.pop("stack_trace", None)
    torch.export.save(graph, folder / "solve.pt2")
    for ending in ("npz", "mtx", "mtx.gz", "mtx.bz2"):
        sc.save(folder / f"matrix.{ending}", matrix())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
