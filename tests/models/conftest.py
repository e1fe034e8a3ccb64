import pytest


@pytest.fixture(autouse=True)
def run_networks(network_memo, monkeypatch):
    """These tests check the networks themselves, including their determinism."""
    monkeypatch.setattr(network_memo, "is_enabled", False)
