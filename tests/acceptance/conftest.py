import json
from functools import cache

import pytest

import symred


@pytest.fixture(scope="session")
def full_run(tmp_path_factory):
    """Runs a preset at full size, once for each seed and overrides; gives model and metrics."""

    @cache
    def run(preset, seed, overrides):
        folder = tmp_path_factory.mktemp(f"{preset}-{seed}-")
        model = symred.run(preset, folder, json.loads(overrides), seed)
        return model, json.loads((folder / "metrics.json").read_text())

    return lambda preset, seed=0, overrides=None: run(preset, seed, json.dumps(overrides or {}))
