"""What the import contracts in pyproject.toml cannot see."""

import graphlib
import re
import subprocess
import sys
from pathlib import Path

import grimp
import pytest
from sktime.forecasting.base import BaseForecaster

import sktime_coherent

PACKAGE = Path(sktime_coherent.__file__).parent
IMPORT_THE_CORE = """
import importlib, pkgutil, sys
import sktime_coherent._core as core
names = [module.name for module in pkgutil.walk_packages(core.__path__, core.__name__ + ".")]
for name in names:
    importlib.import_module(name)
print(len(names) > 50, sorted({"pandas", "sktime"} & set(sys.modules)))
"""


def test_the_core_loads_neither_pandas_nor_sktime():
    result = subprocess.run(
        [sys.executable, "-c", IMPORT_THE_CORE], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "True []"


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("sktime_coherent", cache_dir=None)
    order = graphlib.TopologicalSorter(
        {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    )
    assert set(order.static_order()) == graph.modules


@pytest.mark.parametrize("folder", sorted(path.name for path in PACKAGE.glob("[a-z]*") if path.is_dir()))
def test_the_public_ring_uses_no_private_name_of_sktime(folder):
    """ruff lets ``self._name`` pass, also where the name is a base class's."""
    to_implement = re.compile(r"_(fit|update|predict\w*|tags|config)")
    private = {name for name in dir(BaseForecaster) if re.fullmatch(r"_[a-z]\w*", name)}
    private |= {"_cutoff", "_fh", "_state", "_y_metadata", "_is_vectorized"}
    used = {
        name
        for path in (PACKAGE / folder).glob("*.py")
        for name in re.findall(r"self\.(_\w+)", path.read_text("utf-8"))
    }
    assert {name for name in used & private if not to_implement.fullmatch(name)} == set()
