import numpy as np
import pytest
import torch

from symred import Job, UserError
from symred_plugins.reducers.pod import Pod


def test_a_dimension_above_the_rank_is_capped_with_a_line(planted, caplog):
    rng = np.random.default_rng(0)
    data = planted(rng.standard_normal((2, 50, 3)) @ rng.standard_normal((3, 8)) + 1)
    pod = Pod.fit(Pod.Settings(dimension=6), data, Job())
    assert pod.dimension == 3
    assert "rank 3" in caplog.text
    torch.testing.assert_close(pod.decode(pod.encode(data.coordinates)), data.coordinates)


def test_a_tolerance_beside_a_dimension_is_refused_but_an_old_run_opens():
    section = {"dimension": 3, "tolerance": 0.2}
    with pytest.raises(UserError, match="no effect"):
        Pod.Settings.parse(section)
    assert Pod.Settings.parse(Pod.migrated(section)).dimension == 3
    assert Pod.migrated({"tolerance": 0.2}) == {"tolerance": 0.2}
