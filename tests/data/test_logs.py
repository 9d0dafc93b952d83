import bz2
import gzip
import json
import lzma
import zipfile
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recbole_wpgrec import InputError
from recbole_wpgrec.data import sources
from recbole_wpgrec.data.database import open_database
from recbole_wpgrec.data.logs import ReadOptions, read_items, read_log

# 3 April 2020 at 10:00 and 25 April 2020 at 18:30, in UTC.
ROWS = [["007", "NA", 1585908000], ["7", "é [PAD]", 1587839400]]
CLEAN = "user_id,item_id,timestamp\n007,NA,1585908000\n7,é [PAD],1587839400\n"


def read(content, filename="log.csv", with_ratings=False, **options):
    if not isinstance(content, pd.DataFrame):
        Path(filename).write_bytes(content if isinstance(content, bytes) else content.encode())
        content = filename
    return read_log(content, ReadOptions(**options), with_ratings).rows.to_numpy().tolist()


def timed(*times):
    return "user;item;date\n" + "".join(
        f"{user};{item};{time}\n" for (user, item, _), time in zip(ROWS, times, strict=True)
    )


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", "::", " , ")),
        "Sales, by user; 2020\n\n,,\n" + CLEAN.replace("\n", "\n\n , ,\n"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("user_id,item_id,timestamp", "CUSTOMER_ID,Product Id,Time"),
        CLEAN.replace("user_id,item_id,timestamp", "user_id:token,item_id:token,timestamp:float"),
        '"ts","asin","reviewerID",x\n1585908000,"NA","007","a\n""b"","\n1587839400,é [PAD],7,\n',
        "userId\tmovieId\ttime\tgenres\n007\tNA\t1585908000\ta|b|c|d|e\n"
        "7\té [PAD]\t1587839400\ta|b|c|d|e\n",
        "007::NA::5::1585908000\n7::é [PAD]::3::1587839400\n",
        "user,item,date,time\n007,NA,03/04/2020,10:00\n7,é [PAD],25/04/2020,18:30\n",
        "".join(json.dumps({"user": u, "item": i, "date": t}) + "\n" for u, i, t in ROWS),
        timed(1585908000000, 1587839400000),
        timed(1585908000, 1587839400000),
        timed(1585908000000000000, 1587839400000000000),
        timed("1585908000,0", "1587839400,00"),
        timed("2020-04-03 10:00", "2020-04-25T18:30:00.000"),
        timed("2020-04-03T12:00:00+02:00", "2020-04-25T18:30:00Z"),
        timed("2020-04-03 05:00:00 -0500", "2020-04-25 18:30:00 UTC"),
        timed("2020/4/3 10:00", "2020/04/25 18:30"),
        timed("03.04.2020 10:00", "25.04.2020 18:30"),
        timed("3/4/20 10:00", "25/4/20 18:30"),
        timed("4/3/2020 10:00 AM", "4/25/2020 6:30:00 PM"),
        timed("3 Apr 2020 10:00", "April 25, 2020, 18:30"),
        timed("Fri, 03 Apr 2020 10:00:00 +0000", "Sat, 25 Apr 2020 20:30:00 +0200"),
    ],
)
def test_a_file_as_people_save_it_equals_the_clean_one(content):
    assert read(content) == ROWS


@pytest.mark.parametrize(
    ("suffix", "compress"), [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress)]
)
def test_compressed_files(suffix, compress):
    packed = compress(CLEAN.encode())
    assert read(packed, f"log[1].csv.{suffix}") == ROWS
    with pytest.raises(InputError, match=f"log.csv.{suffix}"):
        read(packed[:-12], f"log.csv.{suffix}")


def test_zip_zstd_parquet_and_frames():
    frame = pd.DataFrame(ROWS, columns=["userId", "movieId", "date"])
    frame["date"] = pd.to_datetime(frame.date, unit="s", utc=True).dt.tz_convert("Asia/Tokyo")
    assert read(frame.set_axis(["b", "b"])) == ROWS
    duckdb.from_df(frame).write_parquet("written")
    assert read(Path("written").read_bytes(), "log[1].parquet") == ROWS
    duckdb.from_df(frame).write_csv("written", compression="zstd")
    assert read(Path("written").read_bytes(), "log.csv.zst") == ROWS
    with zipfile.ZipFile("written", "w") as archive:
        archive.writestr("export/log.csv", CLEAN)
    assert read(Path("written").read_bytes(), "log.zip") == ROWS


def test_numbers_as_ids_keep_their_digits():
    big = 1234567890123456789
    assert read(f'{{"user": {big}, "item": 7}}\n') == [[str(big), "7", 1]]
    assert read(pd.DataFrame({"user": [big], "item": [7.0]})) == [[str(big), "7", 1]]
    duckdb.sql(f"SELECT {big}::DECIMAL(20, 0) AS user, 7 AS item").write_parquet("written")
    assert read(Path("written").read_bytes(), "log.parquet") == [[str(big), "7", 1]]
    with pytest.raises(InputError, match=r"row 1: .* is not an id"):  # its digits are lost
        read(pd.DataFrame({"user": [float(big)], "item": [7]}))


def test_times_that_are_no_dates_or_finer_than_a_float_keep_their_order():
    for times in ([5, 3], [10**11, 10**11 - 1]):
        assert [row[2] for row in read(timed(*times))] == times
    later, earlier = (row[2] for row in read(timed(1585908000000000002, 1585908000000000001)))
    assert 1585908000 == earlier < later < 1585908000.000001
    assert [row[2] for row in read(timed(20200403, 20200425))] == [1585872000, 1587772800]


def test_odd_dates_keep_their_place():
    text = "user,item,time\na,b,0\na,c,1587839400\na,d,1585908000000\na,e,-428720400000\n"
    assert [row[2] for row in read(text)] == [0, 1587839400, 1585908000, -428720400]
    for days in (["9999-12-31", "2020-01-01"], ["2020-01-01", "1971-01-01"], ["1950", "1940"]):
        frame = pd.DataFrame({"user": "a", "item": "b", "date": np.array(days, "datetime64[us]")})
        later, earlier = (row[2] for row in read(frame))
        assert later > earlier


def test_flags_settle_what_the_file_cannot():
    days = timed("03/04/2020", "04/03/2020")
    assert [row[2] for row in read(days, date_order="dmy")] == [1585872000, 1583280000]
    assert [row[2] for row in read(days, date_order="mdy")] == [1583280000, 1585872000]
    assert read(timed("2020-04-03 12:00", "2020-04-25 18:30Z"), timezone="Europe/Paris") == ROWS
    assert read(CLEAN.encode("cp1252"), encoding="cp1252") == ROWS
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == ROWS
    renamed = CLEAN.replace("user_id,item_id,timestamp", "who,what,when")
    assert read(renamed, user_column="who", item_column="What", time_column="when") == ROWS
    assert read("5\t1\t9\n", user_column=2, item_column=1, time_column=3) == [["1", "5", 9]]
    assert read("user,item,x\nb,c,9\n", time_column="none") == [["b", "c", 1]]


def test_ratings_may_have_decimal_commas_or_be_missing():
    rows = read("user;item;rating\na;b;4,5\na;c;\n", with_ratings=True)
    assert rows[0] == ["a", "b", 4.5, 1]
    assert pd.isna(rows[1][2])


def test_one_clear_decimal_comma_settles_the_others():
    assert [row[2] for row in read(timed("1,234", "2,5"))] == [1.234, 2.5]


def test_the_choice_of_columns_is_printed(caplog):
    caplog.set_level("INFO")
    read("name,userId,movieId,Date\nx,1,2,2020-01-01\n")
    assert "users in 'userId', items in 'movieId', times in 'Date'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("user,item\n", "holds no interactions"),
        ("Title\n\n" + CLEAN + "\n1,2,n/a\n", 'line 7: "n/a" in column "timestamp" is not a time'),
        (CLEAN + "1,,5\n", 'line 4: an empty cell in column "item_id" is not an id'),
        (CLEAN + "1,2,\n", 'line 4: an empty cell in column "timestamp"'),
        ('user,item,ts\n1,"a\n\nb",5\n ,c,6\n', 'line 5: an empty cell in column "user"'),
        ('user,item,ts\n1,"a\nb",5\n\n2,c,6,7\n', "line 5: expected 3 cells, .* found 4"),
        (CLEAN + "1,2\n3,4,5\n", "line 4: expected 3 cells, as in line 1, but found 2"),
        (CLEAN + '1,"2,3\n4,5,6\n', "line 4: a quote is not closed"),
        (CLEAN + "1,2,5\n" * 30_000 + "Total\n", "line 30004: expected 3 cells"),
        (timed("03/04/2020", "04/04/2020"), 'line 2: "03/04/2020" .* --date_order=dmy or'),
        (timed("25/04/2020", "04/26/2020"), 'line 3: "04/26/2020" .* is not a time'),
        (timed("2020-02-01", "2020-02-30"), 'line 3: "2020-02-30" .* is not a time'),
        (timed("2020-04-03 10:00+02", "2020-04-03 10:00"), "line 3: .* --timezone"),
        (timed("1,58591E+12", "1,58784E+12"), "line 2: .* a spreadsheet has rounded it"),
        (timed("999", "1,234"), 'line 3: "1,234" .* may mark thousands or decimals'),
        ("who,what\n1,2\n", r"starts with \['who', 'what'\].* --user_column"),
        ("user_id,customer_id,item\n1,2,3\n", "fit equally; choose with --user_column"),
        ("user,item,bought\n1,2,3\n", r"\['bought'\] hold the times.*--time_column=none"),
        ('{"user": [1], "item": 2}\n', 'line 1: .* in column "user" is not an id'),
        ('{"user": ' + "[" * 100_000 + "\n", "line 1 is not a JSON object"),
        (CLEAN.encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        (CLEAN + "x" * (sources.MAX_LINE + 1), "line 4 is longer than 4,000,000"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_or_ambiguous_file_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=f"log.csv.*{message}"):
        read(content)


@pytest.mark.parametrize(
    "content",
    ['movieId,title,year\n007,"Léon, 1",1994\n', "007::Léon, 1::Crime\n", "id;name\n007;Léon, 1\n"],
)
def test_titles(content):
    Path("titles.txt").write_text(content, "utf-8")
    titles = read_items("titles.txt", ReadOptions(), with_titles=True)
    assert titles.to_numpy().tolist() == [["007", "Léon, 1"]]


@pytest.mark.parametrize("content", ["007\n\n7\n", "item_id\n007\n7", "stock,sku\n1,007\n2,7\n"])
def test_a_list_of_items(content):
    Path("items.txt").write_text(content)
    assert read_items("items.txt", ReadOptions()).item_id.tolist() == ["007", "7"]


IDS = st.text("0123456789aNé漢 ,;|\"'=-#\\[]", min_size=1, max_size=20).filter(
    lambda text: text == text.strip() and text.strip(",;| ")
)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(st.tuples(IDS, IDS, st.integers(10**9, 2 * 10**9)), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\n\n"]),
    title=st.sampled_from(["", "\ufeff", "Export, all; 2020\n"]),
    spell=st.sampled_from(
        [
            str,
            lambda t: t * 1000,
            lambda t: datetime.fromtimestamp(t, timezone(timedelta(hours=t % 9 - 4))).isoformat(),
            lambda t: datetime.fromtimestamp(t, UTC).strftime("%d.%m.%Y %H:%M:%S"),
        ]
    ),
)
def test_any_log_comes_back_exactly(rows, separator, ending, title, spell):
    frame = pd.DataFrame([(u, i, spell(t)) for u, i, t in rows], columns=["user", "item", "time"])
    text = title + frame.to_csv(sep=separator, lineterminator=ending, index=False)
    expected = [list(row) for row in rows]
    assert read(text) == read(frame) == expected
    assert read(frame.to_json(orient="records", lines=True), "log.jsonl") == expected


def test_a_slow_read_draws_no_progress_bar(monkeypatch):
    with_bar = duckdb.connect().execute("SET enable_progress_bar = true")  # as in a notebook
    monkeypatch.setattr(duckdb, "connect", lambda: with_bar)
    setting = open_database().sql("SELECT current_setting('enable_progress_bar')")
    assert setting.fetchall() == [(False,)]
