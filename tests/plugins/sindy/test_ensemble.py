import numpy as np
import torch

from symred_plugins.sindy.ensemble import inclusion


def test_true_terms_are_sure_and_one_that_fits_noise_is_not():
    rng = np.random.default_rng(0)
    theta = torch.from_numpy(rng.standard_normal((2000, 12)) * np.geomspace(1e-3, 1e3, 12))
    target = theta[:, [2]] / theta[:, 2].std() + 0.2 * theta[:, [7]] / theta[:, 7].std()
    target += torch.from_numpy(0.3 * rng.standard_normal((2000, 1)))
    chances = inclusion(theta, target, torch.tensor([3]), rng)[:, 0]
    assert chances[[2, 7]].tolist() == [1, 1]
    assert chances.sum().round(decimals=9) == 3 and chances.sort().values[-3] < 0.8
