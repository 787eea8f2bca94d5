import sys

import pytest

from specloom.system.plugins import named


@pytest.fixture(autouse=True)
def site(tmp_path, monkeypatch):
    """A folder to install into. What a test imports from its own folders is forgotten afterwards."""
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    monkeypatch.setattr(named, "_finder", named.CurrentFolderFinder())
    before = set(sys.modules)
    yield tmp_path / "site"
    for name in [name for name in sys.modules.keys() - before if str(tmp_path) in repr(sys.modules[name])]:
        del sys.modules[name]
