import pytest

from metacortex.domain.times import parse_time
from metacortex.transfer.dates import read_date


@pytest.mark.parametrize(
    "spelled",
    [
        *("2025/3/14", "20250314", "14.03.2025", "14-03-25", "3/14/2025", "14-Mar-25", "45730"),
        *("March 14th, 2025", "Friday, 14 March 2025", "14. März 2025", "2025年3月14日"),
        *(1741910400, 1741910400000, "1741910400.0", 1741910400000000),
    ],
)
def test_a_day_is_read_in_any_usual_spelling(spelled):
    assert read_date(spelled) == parse_time("2025-03-14")


@pytest.mark.parametrize(
    "spelled",
    [
        *("2025-03-14 15:30", "3/14/2025 3:30 PM", "14/03/2025, 16:30 CET", "2025-03-14 15:30 UTC"),
        *("Fri Mar 14 2025 16:30:00 GMT+0100 (Central Europe)", "14 Mar 2025 08:30:00 -0700"),
    ],
)
def test_a_time_is_utc_unless_it_names_a_zone(spelled):
    assert read_date(spelled) == parse_time("2025-03-14T15:30")


@pytest.mark.parametrize("spelled", ["March 14", "soon", "31/02/2025", "12", "2025-03-14 9:00 XYZ"])
def test_what_is_not_a_whole_date_is_never_guessed(spelled):
    with pytest.raises(ValueError):
        read_date(spelled)
