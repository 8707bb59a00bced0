"""Users' text stays text, and matplotlib stays optional."""

import importlib
import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib as mpl
import pandas as pd
import pytest

from sktime_coherent import plotting

AWKWARD = ["$5 & $10", "_x", r"$\frac$", r"a\$b"]
WEIGHTS = pd.MultiIndex.from_tuples([(1, 1)], names=["k", "position"])


def shown(ax):
    """The texts in the picture. matplotlib breaks up any that it takes for maths."""
    picture = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture, format="svg")
    texts = ElementTree.fromstring(picture.getvalue()).findall(".//{*}text")
    return [(text.text or "").lstrip("\u200b") for text in texts]


@pytest.mark.parametrize(
    "draw",
    [
        lambda names: plotting.plot_scores({name: pd.Series({"total": 1}) for name in names}),
        lambda names: plotting.plot_scores(pd.Series(1, names)),
        lambda names: plotting.plot_weights(pd.DataFrame(0.2, WEIGHTS, names)),
        lambda names: plotting.plot_components(pd.DataFrame(1, [0, 1], ["level", *names])),
        lambda names: plotting.plot_regret(pd.DataFrame(1, [0, 1], names), reference="_x"),
    ],
)
def test_names_show_as_they_are(draw):
    names = [*AWKWARD, "__total"]
    assert set(names) <= set(shown(draw(names)))


@pytest.mark.parametrize("text", AWKWARD)
def test_keys_and_variables_show_as_they_are(text):
    index = pd.MultiIndex.from_product([[text], [0, 1]], names=[text, "day"])
    quantiles = pd.DataFrame({(text, 0.5): [1, 2]}, index)
    assert shown(plotting.plot_fan(quantiles)).count(text) == 2
    assert text in shown(plotting.plot_calibration(pd.Series(1, index), quantiles))


def test_the_package_does_not_import_matplotlib():
    code = "import sys, sktime_coherent.evaluation; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        importlib.reload(plotting)
