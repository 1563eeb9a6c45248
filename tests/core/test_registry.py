import subprocess
import sys
from types import SimpleNamespace

import pluggy
import pytest

import symred
from symred.registry import Registry


def plugin(*entries):
    return SimpleNamespace(symred_components=symred.hook(lambda: entries))


def test_the_first_plugin_keeps_a_name_and_the_clash_is_reported():
    registry = Registry()
    registry.add(plugin(symred.Entry("reducer", "mine", "fractions:Fraction")), "first")
    registry.add(plugin(symred.Entry("reducer", "mine", "decimal:Decimal")), "second")
    assert registry.load("reducer", "mine").__name__ == "Fraction"
    assert registry.problems == ["The reducer 'mine' of second is ignored: first has one."]


def test_a_component_that_cannot_be_imported_is_reported_with_its_plugin():
    registry = Registry()
    registry.add(plugin(symred.Entry("reducer", "mine", "no_such_module:Mine")), "theirs")
    with pytest.raises(symred.UserError, match="'mine' of theirs is broken"):
        registry.load("reducer", "mine")


def test_a_misspelt_hook_is_not_ignored():
    with pytest.raises(pluggy.PluginValidationError, match="symred_component"):
        Registry().add(SimpleNamespace(symred_component=symred.hook(lambda: [])), "theirs")


def test_listing_imports_no_torch():
    code = (
        "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules));"
        "from symred.app.cli import main; main(['list'])"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "irmae-wd" in printed
    assert printed.endswith("False\n")


def test_every_public_name_resolves():
    assert all(callable(getattr(symred, name)) for name in symred.__all__)


def test_a_fit_of_equations_imports_only_what_it_uses():
    code = """
import sys, numpy as np, symred
t = 0.05 * np.arange(300)[:, None]
spiral = np.exp(-0.1 * t) * np.cos(t + [0, 1])
for noise in (0, 0.01):
    model = symred.fit(spiral + noise * np.random.default_rng(0).normal(size=(300, 2)), 0.05)
    assert model.verdict.equations == "identified"
print(*sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    slow = {"pysindy", "sklearn", "sympy", "pandas", "xarray", "matplotlib", "h5py", "torchdiffeq"}
    slow |= {"pytorch_optimizer", "torch._dynamo", "scipy.spatial", "scipy.signal", "scipy.stats"}
    assert not slow.intersection(done.stdout.split())
