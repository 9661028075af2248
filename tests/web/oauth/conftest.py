import pytest

from tests.support._oauth import publishing


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with publishing() as running:
        yield running
