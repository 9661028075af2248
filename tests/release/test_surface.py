from tests.release.surface import promised, surface


def test_nothing_that_was_released_disappears():
    assert sorted(promised() - surface()) == []


def test_all_that_programs_can_use_is_in_the_snapshot():
    assert sorted(surface() - promised()) == [], "Run python -m tests.release.surface."
