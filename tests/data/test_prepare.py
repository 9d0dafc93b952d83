import gzip
import hashlib
import json
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pandas as pd
import pytest

from recbole_wpgrec import InputError, prepare, run
from recbole_wpgrec.data.atomic import fingerprint
from recbole_wpgrec.data.benchmarks import BENCHMARKS, Counts

CORE = [(user, item) for user in range(1, 6) for item in range(1, 6)]
# Item 9 has four users. Without it user 6 has four items, and without user 6 item 8 has four users.
FRINGE = [
    (6, 1),
    (6, 2),
    (6, 3),
    (6, 8),
    (6, 9),
    *((u, 8) for u in (1, 2, 3, 4)),
    *((u, 9) for u in (1, 2, 3)),
]
MOVIELENS = "".join(f"{user}::{item}::4::{1000 + item}\n" for user, item in CORE + FRINGE)
AMAZON = "".join(
    json.dumps(
        {"reviewerID": f"A{user}", "asin": f"00{item}", "overall": 5.0, "unixReviewTime": item}
    )
    + "\n"
    for user, item in CORE + FRINGE
)


def prepared(content, name="mine", filename="source.txt", **options):
    Path(filename).write_bytes(content if isinstance(content, bytes) else content.encode())
    table = pd.read_csv(prepare(filename, name=name, **options), sep="\t", dtype=str)
    return table.rename(columns=lambda header: header.partition(":")[0])


@pytest.mark.parametrize(
    "content",
    [
        "1 5 007 5\n2 7\n",
        "\ufeff1 5 007 5\r\n\r\n2 7",
        " 1\t5  007 5 \r2 7\r",
        "1 5 007 5\n2 7\n\n\n",
    ],
)
def test_a_sequence_file_is_never_filtered(content):
    rows = prepared(content, name="Beauty").to_numpy().tolist()
    assert rows == [["1", "5", "1"], ["1", "007", "2"], ["1", "5", "3"], ["2", "7", "1"]]
    assert Path("dataset/beauty/beauty.inter").is_file()


def test_the_core_filter_repeats_until_nothing_changes():
    table = prepared(MOVIELENS, name="ml-1m")
    assert list(zip(table.user_id.map(int), table.item_id.map(int), strict=True)) == CORE


@pytest.mark.parametrize(
    ("content", "name"), [(MOVIELENS, "films"), (MOVIELENS, "beauty"), (AMAZON, "shop")]
)
def test_a_publishers_format_under_another_name_is_not_filtered(content, name):
    assert len(prepared(content, name)) == len(CORE + FRINGE)


def test_a_users_table_is_filtered_only_when_asked(caplog):
    caplog.set_level("INFO")
    frame = pd.DataFrame(CORE + FRINGE, columns=["customer", "product"])
    assert len(prepared(frame.to_csv(index=False), "ml-1m")) == len(frame)
    assert len(pd.read_csv(prepare(frame, name="core", core=5))) == len(CORE)
    assert "Dropped 12 rows outside the 5-core" in caplog.text


def test_amazon_reviews_keep_their_ids():
    table = prepared(gzip.compress(AMAZON.encode()), "sports", "reviews.json.gz")
    assert len(table) == len(CORE)
    assert table.iloc[1].tolist() == ["A1", "002", "5.0", "2"]


def test_lastfm_keeps_the_first_row_in_the_file_of_each_pair():
    rows = [
        f"{user}\t{item}\t{tag}\t{time}" for tag, time in ((1, 50), (2, -7)) for user, item in CORE
    ]
    table = prepared("\r\n".join(["userID\tartistID\ttagID\ttimestamp", *rows]), "lastfm")
    assert table.timestamp.tolist() == ["50"] * len(CORE)


def test_lastfm_dates_become_times():
    table = prepared("userID\tartistID\ttagID\tday\tmonth\tyear\n2\t52\t13\t1\t4\t2009\n")
    assert table.timestamp.tolist() == ["1238544000"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no rows"),
        ("1 2 3\n\n1 4\n", "line 3: user 1 appears again"),
        ("1 2 3\n2 x\n", "line 2: expected a user's number"),
        ("1::2::3::4\n1::2::3\n", "line 2: expected 4 cells, .* found 3"),
        ("1::2::3::4\n\n1::2::3::n/a\n", 'line 3: "n/a" in column "timestamp" is not a time'),
        ("1::::3::4\n", 'line 1: an empty cell in column "item_id"'),
        (AMAZON + '{"reviewerID": "a"}\n', 'line 38: an empty cell in column "asin"'),
        (AMAZON[:-9], "line 37 is not a JSON object"),
        ("1 2 3\n".encode("utf-16"), "encoding"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_writes_nothing(content, message):
    with pytest.raises(InputError, match=f"source.txt.*{message}"):
        prepared(content)
    assert not Path("dataset").exists()


def test_an_existing_dataset_is_never_overwritten():
    before = prepared("1 2 3\n")
    assert prepared("1 2 3\n").equals(before)
    with pytest.raises(InputError, match="holds other data"):
        prepared("1 2 4\n")
    assert prepared("1 2 3\n").equals(before)


def test_a_name_cannot_leave_the_data_folder():
    with pytest.raises(InputError, match="expected a name"):
        prepared("1 2 3\n", name="../outside")


@pytest.fixture
def publisher(workdir, monkeypatch):
    """A server on the loopback interface in place of the publishers'."""
    served = workdir / "served"
    served.mkdir()
    with zipfile.ZipFile(served / "ml-1m.zip", "w") as archive:
        archive.writestr("ml-1m/ratings.dat", MOVIELENS)
    (served / "reviews.json.gz").write_bytes(gzip.compress(AMAZON.encode()))
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def publish(name, filename, **changes):
        url = f"http://127.0.0.1:{server.server_port}/{filename}"
        monkeypatch.setitem(BENCHMARKS, name, replace(BENCHMARKS[name], url=url, **changes))

    publish.md5 = hashlib.md5((served / "ml-1m.zip").read_bytes()).hexdigest()
    yield publish
    server.shutdown()
    server.server_close()


def test_a_run_downloads_a_missing_benchmark_and_says_if_its_counts_differ(publisher, caplog):
    publisher("ml-1m", "ml-1m.zip", md5=publisher.md5)
    assert run("Pop", "ML-1M", show_progress=False)["dataset"] == "ml-1m"
    assert "5 users, 5 items, 25 interactions, which is not the benchmark" in caplog.text


@pytest.mark.parametrize("filename", ["ml-1m.zip", "missing.zip"])
def test_a_failed_download_says_what_to_fetch_and_where_to_put_it(publisher, filename):
    publisher("ml-1m", filename)  # the real file's sum
    with pytest.raises(
        InputError, match=f"Fetch http://.*/{filename}, save it as dataset/{filename}"
    ):
        prepare(name="ml-1m")
    assert not any(Path("dataset").glob("*"))


def test_a_file_fetched_by_hand_is_used(publisher):
    publisher("ml-1m", "by-hand.zip", md5=publisher.md5)
    Path("dataset").mkdir()
    Path("served/ml-1m.zip").rename("dataset/by-hand.zip")
    assert prepare(name="ml-1m").is_file()


def test_a_download_without_a_sum_is_checked_by_its_counts(publisher):
    publisher("beauty", "reviews.json.gz")
    with pytest.raises(InputError, match="25 interactions, not 22,363 users"):
        prepare(name="beauty")
    publisher("beauty", "reviews.json.gz", counts=Counts(5, 5, 25))
    assert prepare(name="beauty").is_file()


def test_a_dataset_stored_with_ids_such_as_7_0_is_kept():
    stored = "user_id:token\titem_id:token\ttimestamp:float\n17850.0\t7.0\t1\n"
    Path("dataset/mine").mkdir(parents=True)
    Path("dataset/mine/mine.inter").write_text(stored, newline="")
    assert prepared("user,item\n17850.0,7.0\n").to_numpy().tolist() == [["17850.0", "7.0", "1"]]


def test_the_fingerprint_covers_files_that_are_split_already():
    prepared("1 2 3\n")
    folder = Path("dataset/mine")
    before = fingerprint(folder)
    (folder / "mine.inter.bak").write_text("a copy")
    assert fingerprint(folder) == before
    (folder / "mine.train.inter").write_text("rows")
    assert fingerprint(folder) != before
