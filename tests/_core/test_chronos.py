"""Where Chronos-2 is loaded from, with a stand-in for the network."""

import sys
from types import SimpleNamespace

import pytest

from sktime_coherent._core import chronos


@pytest.fixture
def revisions(monkeypatch):
    """Those that the hub has. Loading gives the source and the revision."""
    held = {None, chronos.REVISION}

    def from_pretrained(source, revision=None, **options):
        if revision not in held:
            raise OSError(revision)
        return source, revision

    module = SimpleNamespace(Chronos2Pipeline=SimpleNamespace(from_pretrained=from_pretrained))
    monkeypatch.setitem(sys.modules, "chronos", module)
    monkeypatch.setattr(chronos, "require", lambda name: None)
    monkeypatch.setattr(chronos, "_load", chronos._load.__wrapped__)
    monkeypatch.delenv(chronos.FOLDER_VARIABLE, raising=False)
    return held


def load():
    return chronos.load_chronos("amazon/chronos-2", "cpu", "float32")


def test_the_revision_is_pinned_and_another_gets_a_warning(revisions):
    assert load() == ("amazon/chronos-2", chronos.REVISION)
    revisions.remove(chronos.REVISION)
    with pytest.warns(UserWarning, match="latest is used"):
        assert load() == ("amazon/chronos-2", None)


def test_a_folder_stands_for_the_hub(revisions, tmp_path, monkeypatch):
    monkeypatch.setenv("SKTIME_COHERENT_CHRONOS", str(tmp_path))
    with pytest.raises(ValueError, match="no folder with a config"):
        load()
    (tmp_path / "config.json").touch()
    assert load() == (str(tmp_path), None)
