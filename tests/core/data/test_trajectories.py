import torch
from hypothesis import given
from hypothesis import strategies as st

from symred.data.trajectories import Runs


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(0, 9))
def test_nothing_is_paired_across_two_trajectories(lengths, steps):
    owner = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
    starts = Runs(lengths).starts(steps)
    assert owner[starts].equal(owner[starts + steps])
    assert len(starts) == sum(max(0, n - steps) for n in lengths)


def test_held_out_data_is_whole_trajectories_or_a_later_block():
    assert Runs([95] * 11).later_share(0.1) == 950
    assert Runs([200]).later_share(0.1) == 180
