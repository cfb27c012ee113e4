import gzip
import json
import uuid
from pathlib import Path

import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbole_pd import InputError
from tests.support import read, rows_of

CLEAN = (
    "user,item,time\n007,NA,1705276800\n7,[PAD],1706832000\n1234567890123456789,日本,1709337600\n#4,null,1709337600\n"
)
ID_TYPES = {"user": object, "item": object}
EXPECTED = pd.DataFrame(
    {
        "user": ["007", "7", "1234567890123456789", "#4"],
        "item": ["NA", "[PAD]", "日本", "null"],
        "time": [1705276800.0, 1706832000, 1709337600, 1709337600],
    }
).astype(ID_TYPES)
HEADER, *LINES = CLEAN.splitlines()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "quotes": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed endings": CLEAN.replace("\n", "\r\n", 2),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Export of May, by day\n\n" + CLEAN,
    "padded title": "Export,,\n,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": "\n".join([HEADER, *(line + "," for line in LINES)]),
    "spaces": CLEAN.replace(",", ", "),
    "extra columns": "\n".join(["note," + HEADER, *('"a, ""b""\nc",' + line for line in LINES)]),
    "other names": CLEAN.replace(HEADER, "Customer ID,productId,EVENT_TIME"),
    "atomic": CLEAN.replace(HEADER, "user_id:token,item_id:token,timestamp:float").replace(",", "\t"),
    "movielens": "\n".join("{}::{}::5::{}".format(*line.split(",")) for line in LINES),
    "text that spans lines": "\n".join([HEADER + ",note", *(line + ',"a\nb, c, d, e\nf"' for line in LINES)]),
    "an inch mark": "\n".join([HEADER + ",note", *(line + ',12" single' for line in LINES)]),
    "movielens without ratings": "\n".join(line.replace(",", "::") for line in LINES),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text):
    pd.testing.assert_frame_equal(read(text).rows, EXPECTED)


def test_every_format_reads_alike():
    dated = EXPECTED.assign(time=pd.to_datetime(EXPECTED["time"], unit="s", utc=True).dt.tz_convert("Asia/Tokyo"))
    dated.astype({"item": "category"}).to_parquet("log.parquet")
    lines = "\n".join(json.dumps(row) for row in EXPECTED.to_dict("records")).replace(
        '"1234567890123456789"', "1234567890123456789"
    )
    with pa.output_stream("log.csv.zst") as file:
        file.write(CLEAN.encode())
    with pd.ExcelWriter("log.xlsx") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        dated.assign(time=dated["time"].dt.tz_convert(None)).to_excel(book, sheet_name="Log", index=False, startrow=2)
    for found in (
        rows_of(dated),
        rows_of(dated.set_index("time")),
        rows_of(pa.table(dated)),
        rows_of(polars.from_pandas(dated.astype({"item": "category"}))),
        *map(rows_of, ("log.parquet", "log.csv.zst", "log.xlsx")),
        read(lines, "log.jsonl").rows,
        read(json.dumps(EXPECTED.to_dict("records"), indent=1), "log.json").rows,
        read(gzip.compress(CLEAN.encode()), "l[1].csv.gz").rows,
        read("\n".join(LINES), columns="user,item,time").rows,
        read("\n".join(LINES).replace(",", " "), columns=["user", "item", "time"]).rows,
    ):
        pd.testing.assert_frame_equal(found, EXPECTED)


def test_a_folder_or_pattern_of_parts_is_one_log():
    Path("parts/deeper").mkdir(parents=True)
    Path("parts/_SUCCESS").touch()
    Path("parts/a.csv").write_text("\n".join([HEADER, *LINES[:2]]))
    EXPECTED[2:][["time", "item", "user"]].to_parquet("parts/deeper/b.parquet")
    for source in ("parts", "parts/**/*.*"):
        pd.testing.assert_frame_equal(rows_of(source), EXPECTED)
    Path("parts/c.csv").write_text(f"{HEADER}\n\na,b,soon")
    with pytest.raises(InputError, match="parts/c.csv, line 3"):
        rows_of("parts")
    Path("parts/c.csv").write_text("user,item\na,b")
    with pytest.raises(InputError, match="same header"):
        rows_of("parts")


def test_a_column_that_became_folder_names_is_still_read():
    log = EXPECTED.assign(time=pd.to_datetime(EXPECTED["time"], unit="s").dt.date)
    log.to_parquet("log", partition_cols=["time"])
    pd.testing.assert_frame_equal(rows_of("log"), EXPECTED)


@pytest.mark.parametrize("kind", [pa.binary(16), pa.uuid()])
def test_uuids_are_ids(kind):
    id = uuid.UUID("b37f920e-0954-45b1-8a60-3ade646877ea")
    pyarrow.parquet.write_table(pa.table({"user": pa.array([id.bytes], kind), "item": [b"A"]}), "log.parquet")
    for source in ("log.parquet", pd.read_parquet("log.parquet"), pd.DataFrame({"user": [id], "item": "A"})):
        assert rows_of(source).values.tolist() == [[str(id), "A"]]


def test_a_nested_field_is_read_by_name_and_an_object_or_list_is_no_id():
    events = [{"user": {"id": f"u{n}"}, "item": [n], "about": {"sku": n, f"rare{n}": 1}} for n in range(400)]
    Path("log.jsonl").write_text("\n".join(json.dumps(event | {f"key{n}": n}) for n, event in enumerate(events)))
    pyarrow.parquet.write_table(pa.Table.from_pylist(events), "log.parquet")
    for source in ("log.jsonl", "log.parquet"):
        found = rows_of(source, user="user.id", item="about.sku", where='"about.sku" in (398, 399)')
        assert found.values.tolist() == [["u398", "398"], ["u399", "399"]]
        with pytest.raises(InputError, match="an object or a list is no user.*--user: user.id"):
            rows_of(source)
    for source in ("log.jsonl", "log.parquet", pd.DataFrame(events).assign(**{"user.id": 1})):
        with pytest.raises(InputError, match="an object or a list"):
            rows_of(source, user="user.id")


def test_two_sheets_that_could_be_the_log_are_refused():
    with pd.ExcelWriter("log.xlsx") as book:
        for year in ("2023", "2024"):
            EXPECTED.to_excel(book, sheet_name=year, index=False)
    with pytest.raises(InputError, match="'2023' and '2024'"):
        rows_of("log.xlsx")


@pytest.mark.parametrize("name", ["log.csv.gz", "log.csv.zst", "log.parquet", "log.xlsx"])
def test_a_damaged_file_is_named_as_such(name):
    with pytest.raises(InputError, match=f"{name} is damaged"):
        read(gzip.compress(CLEAN.encode())[:-20], name)


IDS = st.text(st.characters(exclude_categories=("Cs", "Cc", "Z")), min_size=1, max_size=8)


@given(st.lists(st.tuples(IDS, IDS, st.integers(0, 10**7)), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_ids_come_back_as_they_went_in(rows, separator):
    frame = pd.DataFrame(rows, columns=["user", "item", "time"]).assign(time=lambda rows: rows.index * 1.0)
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False, sep=separator)).rows, frame.astype(ID_TYPES))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("日本", "é").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (CLEAN + "a,b,1,extra\n", "line 6"),
        ("Title\n\n" + CLEAN + "a,b\nc,d,1\n", "line 8"),
        (CLEAN + 'a,"b,1\nc,d,2\n', "line 6.*quote"),
        (CLEAN + 'a,"b,1\nc,d",2\n', "line 6.*stray quote"),
        (CLEAN.replace(HEADER, "who,what,time"), "'who', 'what', 'time'.*--user and --item"),
        (CLEAN.replace(HEADER, "user,item,InvoiceDate"), "'InvoiceDate'.*--time"),
        ("user,user_id,item\n1,2,3\n", "'user' and 'user_id'.*--user"),
        ("user,item,label\n1,2,1\n1,3,5\n", "line 3: the label '5' must be 0 or 1"),
        ("user,item,click\n2,5,0\n\n3,2,1\n5,8,2\n", "line 5: the label '2'"),
        ('note,user,item,click\n"a\nb",2,5,0\nc,5,8,2\n', "line 4: the label '2'"),
        ('user\titem\ttitle\nu\ti\t"Heroes" II\nv\tj\n', "line 2 has a stray quote"),
        ('user,title,item\nu,"Heroes,i\nw,12",k\n', "line 2 has a stray quote"),
        pytest.param(CLEAN + " \n" * 12_000 + "a,b\n", "line 12006", id="malformed after many blank lines"),
        (CLEAN + CLEAN, "line 6.*repeats the header"),
        ("user,item\na,b\n\ufeffuser,item\n", "line 3.*repeats the header"),
        ("user,item\n1.23457E+18,b\n", "line 2.*rounded by a spreadsheet"),
        ("196\t242\t3\t881250949\n", "--columns"),
        ("", "empty"),
        (HEADER, "no complete row"),
    ],
)
def test_bad_input_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_malformed_json_line_is_named():
    with pytest.raises(InputError, match="line 3 is not JSON"):
        read('{"user": 1, "item": 2}\n\n{"user": 1, "item"\n{"user": 2, "item": 2}\n', "log.jsonl")


def test_a_bad_json_value_gives_its_own_line():
    with pytest.raises(InputError, match="line 3: the label '2'"):
        read('{"user": 2, "item": 2, "label": 0}\n\n{"user": 1, "item": 1, "label": 2}\n', "log.jsonl")


def test_columns_are_only_for_a_file_without_a_header():
    with pytest.raises(InputError, match="first row is a header"):
        read("user,item\na,b", columns="user,item")
    with pytest.raises(InputError, match="names 2 fields"):
        read("a,b,1", columns="user,item")


def test_options_settle_what_a_file_leaves_open():
    text = "wer;was;wann\né;€;01/02/2024\n".encode("cp1252")
    found = read(text, user="wer", item="was", time="wann", time_format="%d/%m/%Y", encoding="cp1252")
    assert found.rows.values.tolist() == [["é", "€", 1706745600]]


def test_whole_floats_in_a_frame_are_whole_ids_unless_digits_are_lost():
    assert rows_of(pd.DataFrame({"user": [7, None], "item": [1.5, 2]})).values.tolist() == [["7", "1.5"]]
    with pytest.raises(InputError, match="as text"):
        rows_of(pd.DataFrame({"user": [1234567890123456789.0], "item": [1]}))


@pytest.mark.parametrize("titles", [['"odd job" smith', '12" mix', "plain"], ['"Heroes', "plain", '12"']])
def test_quotes_in_a_tsv_are_text(titles):
    lines = [f'"u{index}"\t{title}\t{index}\n' for index, title in enumerate(titles)]
    rows = read("user\titem\ttime\n" + "".join(lines), "log.tsv").rows
    assert rows.to_dict("list") == {"user": ["u0", "u1", "u2"], "item": titles, "time": [0, 1, 2]}


def test_a_quoted_cell_of_a_tsv_may_contain_a_tab_and_a_line_break():
    rows = read('user\titem\ttime\nu\t"a\tb"\t1\nv\t"c\nd"\t2\n', "log.tsv").rows
    assert rows["item"].tolist() == ["a\tb", "c\nd"]
