import subprocess
import sys

import conjugate_gradient
import finite_elements
import gat
import gcn
import inverse_conductivity
import ising
import markov_field
import node_data
import numpy as np
import pyg_cora
import pytest
import regrowth
import scipy.sparse
import single_cell
import sliding_window
import triangles
from support import ROOT

import sparsecore as sc
import sparsecore.pyg


def test_conjugate_gradient_reaches_the_exact_solution():
    assert conjugate_gradient.main(60) < 1e-9


def test_finite_elements_converge_at_second_order():
    assert 3.5 < finite_elements.main(50) / finite_elements.main(100) < 4.5


def test_a_conductivity_field_is_recovered_and_plotted(tmp_path):
    assert inverse_conductivity.main(side=16, steps=150, plot=tmp_path / "field.png") < 0.1
    assert (tmp_path / "field.png").read_bytes().startswith(b"\x89PNG")


def test_a_markov_field_is_fitted_and_its_variances_match_its_errors(tmp_path):
    fitted, calibration = markov_field.main(plot=tmp_path / "field.png")
    assert fitted == pytest.approx(list(markov_field.TRUTH.values()), rel=0.25)
    assert 0.85 < calibration < 1.15
    assert (tmp_path / "field.png").read_bytes().startswith(b"\x89PNG")


def test_regrowth_finds_the_teachers_pattern():
    assert regrowth.main(size=80, steps=700) < 0.01


def test_a_complete_graph_has_n_choose_3_triangles():
    assert "19,600 triangles" in subprocess.check_output([sys.executable, ROOT / "examples/triangles.py"], text=True)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("bcsstk13", 342_300),
        ("wiki-Vote", 608_389),
        ("email-Enron", 727_044),
        ("ego-Facebook", 1_612_010),
        ("ego-Twitter", 13_082_506),
    ],
)
def test_published_triangle_counts(data, name, published):
    assert triangles.count_triangles(sc.load(data / f"matrices/{name}.mtx.gz")) == published


def test_the_gcn_learns_a_generated_graph():
    assert gcn.train(node_data.load(None), 0) > 0.8


def test_the_gcn_matches_the_published_accuracy_on_cora(data):
    cora = node_data.load(data / "cora.npz")
    assert np.mean([gcn.train(cora, seed) for seed in range(10)]) == pytest.approx(0.815, abs=0.01)


def test_the_gat_learns_a_generated_graph():
    assert gat.train(node_data.load(None), 0) > 0.8


def test_the_gat_matches_the_published_accuracy_on_cora(data):
    cora = node_data.load(data / "cora.npz")
    assert np.mean([gat.train(cora, seed) for seed in range(5)]) == pytest.approx(0.83, abs=0.015)


def test_the_pyg_script_learns_cora_on_our_kernels(data):
    cora = pyg_cora.load(data / "cora.npz")
    model = pyg_cora.train(cora)
    assert sparsecore.pyg.usage(model) == {"convs.0": (100, 100), "convs.1": (100, 0)}
    assert pyg_cora.accuracy(model, cora) > 0.78


def test_the_single_cell_analysis_matches_scipy_and_finds_the_types():
    indptr, indices, counts, shape, types = single_cell.generate_counts(600, 2000, 150_000)
    theirs = scipy.sparse.csr_array((counts, indices, indptr), shape)
    good, embedding = single_cell.analyse(sc.CsrTensor.from_scipy(theirs), 500, 10)
    expected_good, expected = single_cell.analyse(theirs, 500, 10, scipy.sparse.csr_array, single_cell.pca_by_scipy)
    assert good.tolist() == expected_good.tolist()
    assert not good.all()
    np.testing.assert_allclose(abs(embedding), abs(expected), atol=1e-7)
    assert single_cell.agreement_with_types(embedding, types[good]) > 0.95


def test_sliding_window_attention_matches_dense_attention():
    assert sliding_window.main(length=300, window=20) < 1e-5


@pytest.mark.parametrize("side", [2, 3, 4])
def test_the_ising_network_matches_brute_force(side):
    assert ising.by_contraction(side, 0.4, 0.1) == pytest.approx(ising.by_brute_force(side, 0.4, 0.1), rel=1e-12)
