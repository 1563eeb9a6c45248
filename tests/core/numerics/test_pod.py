import numpy as np
import pytest
import torch

from symred.numerics.pod import affine_fit, modes_needed, past_ties, pod, snapshot_pod, whole_pairs


@pytest.mark.parametrize("shape", [(200, 12), (12, 200)])
def test_streamed_pod_equals_the_singular_value_decomposition(shape):
    rows = np.random.default_rng(0).standard_normal(shape)
    _, values, vectors = np.linalg.svd(rows, full_matrices=False)
    energies, modes = pod(torch.from_numpy(rows).split(5), 50)
    np.testing.assert_allclose(energies, values**2)
    np.testing.assert_allclose(abs(modes.numpy() @ vectors.T), np.eye(12), atol=1e-8)


def test_modes_past_the_rank_are_left_out():
    rng = np.random.default_rng(0)
    rows = torch.from_numpy(rng.standard_normal((40, 3)) @ rng.standard_normal((3, 9))).float()
    assert len(pod([rows], 9)[0]) == 3


def test_a_cut_meets_the_tolerance_and_spares_equal_energies():
    energies = torch.tensor([90.0, 4.0, 4.0, 2.0])
    assert modes_needed(energies, 0.07) == 2
    assert past_ties(energies, 2) == 3


def test_affine_fit_does_not_depend_on_units():
    inputs = torch.from_numpy(np.random.default_rng(0).standard_normal((50, 2)) * [1e-8, 1e5])
    weight, bias = affine_fit(
        inputs, inputs @ torch.tensor([[3e8], [2e-5]], dtype=torch.float64) + 7
    )
    np.testing.assert_allclose([*weight[:, 0], *bias], [3e8, 2e-5, 7])


def test_the_method_of_snapshots_gives_the_leading_modes():
    rows = torch.randn(12, 9000, generator=torch.Generator().manual_seed(0))
    rows *= 0.5 ** torch.arange(12)[:, None]
    _, values, vectors = torch.linalg.svd(rows.double(), full_matrices=False)
    energies, modes = snapshot_pod(rows.split(5), lambda _: 8)
    assert torch.allclose(energies, values[:8] ** 2, rtol=1e-4)
    assert torch.allclose((modes * vectors[:8]).sum(1).abs(), torch.ones(8).double(), atol=1e-4)


def test_both_modes_of_a_wave_are_kept():
    energies = torch.tensor([9.0, 8.5, 1.0, 0.9, 0.1, 0.01, 0.001])
    assert [whole_pairs(energies, count) for count in range(1, 8)] == [2, 2, 4, 4, 5, 6, 7]
