import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def drawn():
    """The line, band or bars that have a label."""

    def find(ax, label):
        (artist,) = (a for a in [*ax.lines, *ax.collections, *ax.containers] if a.get_label() == label)
        return artist

    return find
