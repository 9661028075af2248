import pytest


@pytest.fixture(params=["sqlite", "firestore"])
def emulator_or_none(request):
    """Runs the test once on each store, for code that makes its own databases."""
    return request.getfixturevalue("emulator") if request.param == "firestore" else None
