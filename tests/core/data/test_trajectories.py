import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from symred import Job
from symred.data.layout import Axis, Layout
from symred.data.trajectories import Runs, Trajectories


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(0, 9))
def test_nothing_is_paired_across_two_trajectories(lengths, steps):
    owner = torch.arange(len(lengths)).repeat_interleave(torch.tensor(lengths))
    starts = Runs(lengths).starts(steps)
    assert owner[starts].equal(owner[starts + steps])
    assert len(starts) == sum(max(0, n - steps) for n in lengths)


def test_held_out_data_is_whole_trajectories_or_a_later_block():
    assert Runs([95] * 11).later_share(0.1) == 950
    assert Runs([200]).later_share(0.1) == 180


def test_noise_has_the_stated_share_and_is_the_same_at_every_read():
    layout = Layout(axes=[Axis(name="x", size=50)])
    data = Trajectories.of(layout, torch.full((1, 200, 50), 3.0), 1.0).with_noise(
        0.1, Job(), "noise"
    )
    everything = data.read(torch.arange(200))
    assert everything.std().item() == pytest.approx(0.3, rel=0.03)
    assert data.read(torch.tensor([7])).equal(everything[7:8])
