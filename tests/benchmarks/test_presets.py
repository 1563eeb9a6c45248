"""What a preset costs, beside the training that its paper describes."""

import pytest

pytestmark = pytest.mark.benchmark


@pytest.mark.parametrize(
    ("preset", "steps", "goal"),
    [
        ("kolmogorov", 800, 80),
        ("lorenz", 130, 150),
        ("reaction-diffusion", 20, 150),
        ("pendulum", 100, 150),
    ],
)
def test_cost(timed, tmp_path, published_training, preset, steps, goal):
    seconds, gigabytes = timed("run", preset, "--out", tmp_path / "run")
    published = published_training(f"{preset}-paper", steps)
    print(
        f"\n{preset}: {seconds:.0f} s in {gigabytes:.1f} GB; published training "
        f"{published / 3600:.1f} h; ratio {published / seconds:.0f} (goal {goal})"
    )
    assert gigabytes <= 4
