from datetime import datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recbole_pd import InputError
from tests.support import read, rows_of

EXPECTED = [1705276800, 1706832000, 1709337600]  # 15 January, 2 February and 2 March 2024.


def log_of(times, **options):
    return read("\n".join(["user,item,time", *(f'u{n},i,"{time}"' for n, time in enumerate(times))]), **options)


SAME = {
    "milliseconds": [1705276800000, 1706832000000, 1709337600000],
    "mixed units": [1705276800, 1706832000000, 1709337600000000000],
    "iso": ["2024-01-15", "2024-02-02 00:00:00", "2024-03-02T00:00:00.000000000"],
    "iso with zones": ["2024-01-15T00:00:00Z", "2024-02-02T02:00:00+02:00", "2024-03-01 19:00:00-05:00"],
    "a zone applies to its own row": ["2024-01-15 09:00:00 Asia/Tokyo", "2024-02-02 00:00", "2024-03-02 00:00 UTC"],
    "day first": ["15/01/2024", "2.2.2024 00:00", "02-03-24"],
    "month first": ["1/15/24 12:00 AM", "02/02/2024", "03/02/2024 00:00:00"],
    "named months": ["15 Jan 24", "Friday, February 2, 2024", "02-Mar-24"],
    "packed dates": [20240115, 20240202, "20240302.0"],
}


@pytest.mark.parametrize("times", SAME.values(), ids=SAME)
def test_times_as_people_write_them(times):
    assert log_of(times).rows["time"].tolist() == EXPECTED


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], "line 2.*day or the month first.*--time-format"),
        (["24-01-15", "24-02-03", "23-12-28"], "line 2.*year or the day first.*--time-format"),
        (["13/02/2024", "02/13/2024", "14/06/2024"], "line 3.*Write them alike"),
        (["2024-01-15", "soon"], "line 3: the time 'soon' is not a time"),
        (["2024-06-01 10:00:00 UTC", "2024-06-01 12:00:00 BST"], "line 3.*zone"),
        (["2024-01-15", 45400, "2024-06-01"], "line 3.*--time-format"),
        ([1705276800, 45400], "line 3.*too small.*--time-format"),
        ([20240115, 20240230, 20240302], "line 3.*not a date"),
        ([240115, 231228], "could be a date.*--time-format"),
        ([45306.5, 45324], "spreadsheet's date.*--time-format serial"),
        ([991231, "000101"], "could be a date.*--time-format"),
        ([15012024, 2022024], "could be a date.*--time-format"),
        ([2024011510, 2024020223], "could be a date.*--time-format"),
    ],
)
def test_a_time_in_doubt_is_refused(times, message):
    with pytest.raises(InputError, match=message):
        log_of(times)


def test_a_format_settles_the_doubt():
    assert log_of([15012024, 2022024, 2032024], time_format="%d%m%Y").rows["time"].tolist() == EXPECTED
    assert log_of([45306, 45324, 45353], time_format="serial").rows["time"].tolist() == EXPECTED
    assert log_of([240115, 231228], time_format="s").rows["time"].tolist() == [240115, 231228]


def test_rising_numbers_stay_as_they_are():
    assert log_of([99999999999, 100000000001, 0]).rows["time"].tolist() == [99999999999, 100000000001, 0]


@pytest.mark.parametrize(
    ("times", "placeholders", "options"),
    [
        (SAME["iso"], ["9999-12-31", "0000-00-00 00:00:00", "0001-01-01", "1970-01-01", "1900-01-01"], {}),
        (SAME["day first"], ["31/12/9999", "31/12/2099"], {}),
        (["15/01/2024", "02/02/2024", "02/03/2024"], ["31/12/9999"], {"time_format": "%d/%m/%Y"}),
        (SAME["packed dates"], [99991231, 0], {}),
        (EXPECTED, [0, -1, 253402214400, 2147483647], {}),
    ],
)
def test_placeholders_are_left_out_and_counted(times, placeholders, options):
    log = log_of([*placeholders, *times], **options)
    assert log.rows["time"].tolist() == EXPECTED
    assert log.reading.left_out == {"with a placeholder for a time, such as 9999-12-31": len(placeholders)}


def test_a_typed_placeholder_is_left_out_and_a_log_from_long_ago_is_whole():
    dates = [datetime(2024, 1, 15).date(), datetime(9999, 12, 31).date()]
    pd.DataFrame({"user": [1, 2], "item": 1, "time": dates}).to_parquet("log.parquet")
    assert rows_of("log.parquet")["time"].tolist() == EXPECTED[:1]
    assert len(log_of(["1925-03-01", "1931-07-21"]).rows) == 2


CLOCKS = {"": "days", " %H:%M": "minutes", " %I:%M:%S %p": "seconds", "T%H:%M:%S%z": "seconds"}
DATES = ["%Y-%m-%d", "%y-%m-%d", "%d/%m/%Y", "%d.%m.%y", "%m/%d/%Y", "%m/%d/%y", "%d %b %y", "%B %d, %Y"]
LAYOUTS = [(date + clock, unit) for date in DATES for clock, unit in CLOCKS.items()]
LAYOUTS += [(date, "days") for date in ("%Y%m%d", "%y%m%d", "%d%m%Y", "%m%d%Y", "%d%m%y")]
LAYOUTS += [("%Y%m%d%H", "hours"), ("%Y%m%d%H%M", "minutes"), ("%Y%m%d%H%M%S", "seconds")]


@settings(max_examples=150)
@given(
    st.lists(st.integers(978_307_200, 1_790_000_000), min_size=2, max_size=5, unique_by=lambda time: time // 86_400),
    st.sampled_from(LAYOUTS),
    st.integers(-11, 12),
)
def test_a_time_is_right_or_refused_and_right_with_its_format(moments, layout, hours_ahead):
    time_format, unit = layout
    step = timedelta(**{unit: 1}).total_seconds()
    true = [moment // step * step for moment in moments]
    zone = timezone(timedelta(hours=hours_ahead * ("%z" in time_format)))
    written = [datetime.fromtimestamp(moment, zone).strftime(time_format) for moment in true]
    assert log_of(written, time_format=time_format).rows["time"].tolist() == true
    try:
        assert log_of(written).rows["time"].tolist() == true
    except InputError as error:
        assert "--time-format" in str(error)
