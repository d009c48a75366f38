import pytest

from skdiverse.curation.stimulus_set.export import Export


@pytest.fixture
def no_report(monkeypatch):
    """The report's plots take longer than all the rest of a small study."""
    monkeypatch.setattr(Export, "_report", lambda self, path: None)
