import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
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
from recbole_wpgrec.data.items import read_items
from recbole_wpgrec.data.logs import read_log
from recbole_wpgrec.data.options import ReadOptions
from recbole_wpgrec.data.times import real_seconds
from recbole_wpgrec.data.values import id_index, listed_ids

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


def log_of(content, **options):
    Path("log.csv").write_text(content)
    return read_log("log.csv", ReadOptions(**options))


@pytest.mark.parametrize(
    ("content", "is_real"),
    [
        (CLEAN, True),
        (timed(1585908000000, 1587839400000), True),
        (timed("1971-01-01", "1972-01-01"), True),
        (timed(20200403, 20200425), True),
        (timed(5, 3), False),
        (timed(43924.5, 43946.7), False),
        ("user,item\na,b\n", False),
        ("1 5 8 2\n", False),
    ],
)
def test_a_log_says_whether_its_times_are_real(content, is_real):
    assert log_of(content).has_real_times is is_real


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
def test_epoch_times_of_any_unit_are_seconds(unit):
    assert real_seconds(np.array([1585908000, 1587839400]) * unit).tolist() == [
        row[2] for row in ROWS
    ]
    assert real_seconds(np.array([1, 2, 3])) is None


def test_a_path_and_its_frame_agree_on_whole_numbers():
    rows = read("user,item,ts\n17850.0,7.0,1\n17850,7.5,2\n-3.00,0.0,3\n")
    assert rows == [["17850", "7", 1], ["17850", "7.5", 2], ["-3", "0", 3]]
    assert read(pd.read_csv("log.csv")) == rows
    assert read("user,item\n007.0,v1.0\n") == [["007.0", "v1.0", 1]]


def test_stored_ids_that_end_in_a_zero_decimal_are_still_found():
    stored = id_index(["[PAD]", "7.0", "8.0", "8", "9.5"])
    assert stored.get_indexer(listed_ids(["7.0", 7, 7.0, "8", 9.5], "ids")).tolist() == [
        1,
        1,
        1,
        3,
        4,
    ]


@pytest.mark.parametrize("nobody", ["NA", "null", "\\N", "-1", "Guest"])
def test_anonymous_visitors_do_not_become_one_user(nobody, caplog):
    caplog.set_level("INFO")
    visitors = f"session_id,user_id,item_id,timestamp\n1,{nobody},a,1\n2,{nobody},c,3\n"
    with pytest.raises(InputError, match=r"line 2: .* --missing_users=keep .* --user_column"):
        read(visitors)
    assert read(visitors, user_column="session_id") == [["1", "a", 1], ["2", "c", 3]]
    assert read(visitors, missing_users="keep") == [[nobody, "a", 1], [nobody, "c", 3]]

    crowd = visitors + f"3,{nobody},d,4\n" * 4 + "4,ann,b,5\n"
    with pytest.raises(InputError, match=r"6 of 7 rows have no user.* --missing_users=skip"):
        read(crowd)
    assert read(crowd, missing_users="skip") == [["ann", "b", 5]]
    assert "6 of 7 rows have no user" in caplog.text

    assert len(read(visitors + "4,ann,b,5\n")) == 3  # few enough for a person
    assert "each of these is taken for one user: 2" in caplog.text


def test_rows_without_a_customer_are_skipped_only_when_asked():
    export = CLEAN + ",pen,1585908001\n"
    for options in ({}, {"missing_users": "keep"}):
        with pytest.raises(InputError, match=r"line 4: an empty cell .* --missing_users=skip"):
            read(export, **options)
    assert read(export, missing_users="skip") == ROWS
    assert read(
        pd.read_csv("log.csv"), missing_users="skip", val_interval={"timestamp": "(1585908000,inf)"}
    ) == [ROWS[1]]


@pytest.mark.parametrize(
    ("header", "day", "options"),
    [
        ("date,time", "2021-03-01 00:00:00", {}),
        ("date,time", "2021-03-01T00:00:00.000Z", {}),
        ("date,time", "1 Mar 2021 12:00 AM", {}),
        ("date,time", "20210301", {}),
        ("event_date,event_time", "2021-03-01", {}),
        ("on,at", "2021-03-01", {"time_column": "on,at"}),
    ],
)
def test_a_clock_beside_a_day_counts(header, day, options):
    rows = read(f"user_id,item_id,{header}\na,late,{day},18:00\na,early,{day},09:00\n", **options)
    assert rows == [["a", "late", 1614621600], ["a", "early", 1614589200]]


def test_a_clock_in_parts_or_under_another_name():
    expected = [["a", "b", 1614621900]]
    assert read("user,item,year,month,day,hour,minute\na,b,2021,3,1,18,5\n") == expected
    text = "user,item,date,watch_time\na,b,2021-03-01,18:05\n"
    with pytest.raises(InputError, match=r"time_column='date,watch_time' if .*column='date'$"):
        read(text)
    assert read(text, time_column="date,watch_time") == expected
    assert read(text, time_column="date") == [["a", "b", 1614556800]]


def test_the_items_of_a_basket_share_its_time():
    text = "user,items,date\nann lee,pen|mug,2020-04-03 10:00\n"
    with pytest.raises(InputError, match="--sequence_column"):
        read(text)
    expected = [["ann lee", item, 1585908000] for item in ("pen", "mug")]
    assert read(text, sequence_column="items") == expected


def test_a_clock_beside_an_exact_time_is_not_needed():
    assert read("user,item,timestamp,time\na,b,1614621600,19:00\n") == [["a", "b", 1614621600]]
    assert read("user,item,date,time\na,b,2021-03-01 18:00,19:00\n") == [["a", "b", 1614621600]]


@pytest.mark.parametrize("separator", ["\t", ","])
def test_stray_quotes_swallow_no_rows(separator):
    text = 'user,item,ts\na,"Heroes,1\na,b,2\na,Single 7",3\n'.replace(",", separator)
    with pytest.raises(InputError, match="line 2: a quote opens here and closes in line 4"):
        read(text)
    assert [row[1] for row in read(text, quotes=False)] == ['"Heroes', "b", 'Single 7"']
    assert len(read(text, quotes=True)) == 1


@pytest.mark.parametrize("separator", ["/", "-", "."])
def test_two_digit_years_may_come_first(separator):
    days = timed("21/03/25", "21/04/02").replace("/", separator)
    with pytest.raises(InputError, match=r"add --date_order=dmy or --date_order=ymd$"):
        read(days)
    assert [row[2] for row in read(days, date_order="ymd")] == [1616630400, 1617321600]


def test_words_that_also_name_columns_are_items():
    for items in (["pen", "lamp", "book", "mug"], ["book", "pen"], ["desk lamp", "song"]):
        Path("items.txt").write_text("\n".join(items))
        assert read_items("items.txt", ReadOptions()).item_id.tolist() == items
    Path("items.txt").write_text("pen,Pen\nbook,Book\nmug,Mug\n")
    assert len(read_items("items.txt", ReadOptions(), with_titles=True)) == 3
    Path("items.txt").write_text("pen,lamp,mug\n")
    with pytest.raises(InputError, match="each id on its own line"):
        read_items("items.txt", ReadOptions())


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("1 5\n1 8\n2 7\n", {}),
        ("1\t5\n1\t8\n2\t7\n", {"time_column": "none"}),
        ("user item time\n1 5 1\n 1  8 2 \n2 7 1\n", {}),
        ("1 5 4 1\n1 8 4 2\n2 7 4 1\n", {"user_column": 1, "item_column": 2, "time_column": 4}),
        ("1,5,8\n2,7\n", {"sequence_column": 2}),
        ("1:\t5, 8\n2:\t7\n", {"sequence_column": 2}),
        ('user,items,timestamps\n1,"[5, 8]","[1, 2]"\n2,[7],[1]\n', {"sequence_column": "items"}),
        (
            '{"user":1,"items":[5,8],"timestamps":[1,2]}\n{"user":2,"items":[7],"timestamps":[1]}',
            {},
        ),
        (
            '[\n {"user": 1, "item": 5, "ts": 1},\n'
            ' {"user": 1, "item": 8, "ts": 2},\n {"user": 2, "item": 7, "ts": 1}\n]',
            {},
        ),
        ('{"user": [1, 1, 2], "item": [5, 8, 7], "ts": [1, 2, 1]}', {}),
        (pd.DataFrame({"user": [1, 2], "item": [[5, 8], [7]], "ts": [[1, 2], [1]]}), {}),
    ],
)
def test_published_shapes(content, options):
    assert read(content, **options) == [["1", "5", 1], ["1", "8", 2], ["2", "7", 1]]


def test_the_advice_for_lines_of_words_works():
    with pytest.raises(InputError, match=r"by number from 1.* --sequence_column=2"):
        read("ann pen\nann mug\n")
    pairs = [["ann", "pen", 1], ["ann", "mug", 2]]
    assert read("ann pen\nann mug\n", user_column=1, item_column=2) == pairs
    assert read("ann pen mug\n", sequence_column=2) == pairs
    assert read('{"ann": ["pen", "mug"]}') == pairs


def test_a_workbook_with_a_title_and_a_sheet_a_month():
    frame = pd.DataFrame(ROWS, columns=["Customer ID", "StockCode", "InvoiceDate"])
    frame["InvoiceDate"] = pd.to_datetime(frame.InvoiceDate, unit="s")
    with pd.ExcelWriter("log.xlsx") as book:
        pd.DataFrame(["Exported by the shop"]).to_excel(book, sheet_name="notes", index=False)
        frame[:1].to_excel(book, sheet_name="first", index=False, startrow=2)
        frame[1:].to_excel(book, sheet_name="second", index=False)
    assert read(Path("log.xlsx").read_bytes(), "log.xlsx") == ROWS
    with pytest.raises(InputError, match=r"log\.xlsx"):
        read(CLEAN, "log.xlsx")


def test_daily_files_by_folder_or_pattern():
    Path("logs").mkdir()
    Path("logs/day10.csv.gz").write_bytes(gzip.compress(b"item;user\nlate;a\n"))
    Path("logs/day2.csv").write_text("user,item\na,early\n")
    for empty in ("day3.csv", "_SUCCESS", ".hidden"):
        Path("logs", empty).write_text("" if empty.endswith("csv") else "?")
    for source in ("logs", "logs/day*"):
        assert read_log(source, ReadOptions()).rows.item_id.tolist() == ["early", "late"]
    Path("logs/day4.csv").write_text("user,item\na,b\na,\n")
    with pytest.raises(InputError, match=r"day4\.csv, line 3: an empty cell"):
        read_log("logs", ReadOptions())
    Path("logs/day4.csv").write_text("user,item,ts\na,b,1\n")
    with pytest.raises(InputError, match=r"day4\.csv has the columns"):
        read_log("logs", ReadOptions())
    with pytest.raises(InputError, match="no file to read"):
        read_log("logs/*.tsv", ReadOptions())


def test_standard_input_even_of_joined_files(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(("\ufeff" + CLEAN).encode() * 2)))
    assert read_log("-", ReadOptions()).rows.to_numpy().tolist() == ROWS * 2
    assert not sys.stdin.closed


def test_rows_that_cross_blocks(monkeypatch):
    monkeypatch.setattr(sources, "MAX_LINE", 40)
    text = "user,item,ts,note\n" + 'a,b,1,"one\ntwo"\n' * 20
    assert read(text) == [["a", "b", 1]] * 20
    with pytest.raises(InputError, match="line 42: an empty cell"):
        read(text + "a,,1,x\n")


def test_a_plain_log_is_read_without_slow_imports_or_any_copy():
    Path("log.csv").write_text(CLEAN, "utf-8")
    program = """
import sys
from recbole_wpgrec.data import prepare
from recbole_wpgrec.data.logs import read_log
from recbole_wpgrec.data.options import ReadOptions
written = []
sys.addaudithook(lambda event, args: event.startswith("tempfile") and written.append(args))
read_log("log.csv", ReadOptions())
print(written, sys.modules.keys() & {"duckdb", "fsspec", "pooch", "sklearn", "torch", "recbole"})
"""
    printed = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert printed.stdout == "[] set()\n"


EVENTS = """user,item,ts,Quantity,event_type,paid
a,pen,1,2,view,True
a,mug,2,-1,return,False
a,cup,3,0,purchase,False
a,,4,,search,False
a,ink,5,5,purchase,True
"""


@pytest.mark.parametrize(
    ("condition", "items"),
    [
        ({"Quantity": "(0,inf)"}, "pen ink"),
        ({"quantity": "[0,5)"}, "pen cup"),
        ({"Quantity": "(-inf,0); [5, 5]"}, "mug ink"),
        ({"Quantity": ["2", "5.0"]}, "pen ink"),
        ({"event_type": "purchase"}, "cup ink"),
        ({"item_id": ["pen", "mug"], "timestamp": "[2,9]"}, "mug"),
        ('{Quantity: "[0,inf)", event_type: [view, purchase], paid: [true]}', "pen ink"),
    ],
)
def test_val_interval_keeps_rows_by_any_column(condition, items):
    assert [row[1] for row in read(EVENTS, val_interval=condition)] == items.split()


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"Quantty": "(0,inf)"}, "no column 'Quantty'.* Did you mean Quantity"),
        ({"Quantity": "(0,__import__('os'))"}, "is not an interval"),
        ({"Quantity": [0, 5]}, r'Write "\[0,5\]" for the interval'),
        ({"event_type": "(0,inf)"}, 'line 2: "view" .* is not a number'),
        ({"event_type": ["buy"]}, "leaves no row. 'event_type' holds 2 'purchase'"),
        ("{Quantity: (0,inf)}", "expected a mapping, as in"),
    ],
)
def test_a_bad_val_interval_is_refused(condition, message):
    Path("log.csv").write_text(EVENTS)
    with pytest.raises(InputError, match=message):
        read_log("log.csv", ReadOptions.read({"val_interval": condition}))


def test_returns_and_kinds_of_event_are_counted(caplog):
    caplog.set_level("INFO")
    read(EVENTS, val_interval={"event_type": ["view", "return", "purchase"]})
    assert "Dropped 1 rows whose 'event_type' is not in" in caplog.text
    assert "'Quantity' is 0 or less in 2 of 4 rows" in caplog.text
    assert "'event_type' holds 2 'purchase', 1 'view', 1 'return'" in caplog.text
