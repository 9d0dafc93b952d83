import pytest

from recbole_wpgrec.experiments import report


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    """They take a second, so only the comparison that a module shares draws them."""
    monkeypatch.setattr(report, "charts", lambda summary: [])
