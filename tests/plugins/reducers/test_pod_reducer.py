import numpy as np
import torch

from symred import Job
from symred_plugins.reducers.pod import Pod


def test_a_dimension_above_the_rank_is_capped_with_a_line(planted, caplog):
    rng = np.random.default_rng(0)
    data = planted(rng.standard_normal((2, 50, 3)) @ rng.standard_normal((3, 8)) + 1)
    pod = Pod.fit(Pod.Settings(dimension=6), data, Job())
    assert pod.dimension == 3
    assert "rank 3" in caplog.text
    torch.testing.assert_close(pod.decode(pod.encode(data.coordinates)), data.coordinates)
