"""Each measure runs on toy data, and fills its table with numbers. No timing is judged."""

import io
import re
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from benchmarks import commands, new_items, scale, tables
from benchmarks.__main__ import MEASURES, main
from benchmarks.harness import Bench
from benchmarks.logs import Size

TOY = Size(900, 60, 40)
QUICK = {"epochs": 2, "train_batch_size": 128}


def python_here(bench, *arguments, checkout=None):
    """Stands in for a subprocess, which would spend seconds on its imports."""
    arguments = [*map(str, arguments)]
    run = runpy.run_module if arguments[0] == "-m" and arguments.pop(0) else runpy.run_path
    if arguments[1] in ("run", "fit"):
        arguments.append("--epochs=1")
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(output), patch.object(sys, "argv", arguments):
        try:
            run(arguments[0], run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
    return output.buffer.getvalue().decode()


@pytest.mark.parametrize("measure", MEASURES)
def test_a_measure_fills_its_table(toy, measure, monkeypatch, capsys):
    settings = Bench.settings
    monkeypatch.setattr(Bench, "settings", lambda bench, **own: QUICK | settings(bench, **own))
    monkeypatch.setattr(Bench, "fresh", lambda bench, work, *arguments: work(bench, *arguments))
    monkeypatch.setattr(Bench, "python", python_here)
    monkeypatch.setattr(scale, "SIZES", [TOY])
    monkeypatch.setattr(commands, "SIZES", [TOY])
    in_one_process = {k: v for k, v in commands.ENTRIES.items() if not k.startswith("compare")}
    monkeypatch.setattr(commands, "ENTRIES", in_one_process)
    Path("old", "recbole_wpgrec").mkdir(parents=True)
    monkeypatch.setattr("benchmarks.ours.SINGLE_USERS", 2)
    monkeypatch.setattr("benchmarks.ours.SQUARE", 8)
    for model in ("SASRec", "GRU4Rec"):
        Path(f"{model}-toy.yaml").write_text("MAX_ITEM_LIST_LENGTH: 6\nlearning_rate: 0.01")
    toy.to_csv("log.csv", index=False)

    flags = "--datasets toy --tuned . --logs log.csv --window 6 --seconds 0.1 --checkout old"
    main(["--measures", measure, "--stock", *flags.split()])
    header, _, *rows = (x for x in capsys.readouterr().out.splitlines() if x.startswith("|"))
    assert rows
    assert all(row.count("|") == header.count("|") for row in rows)
    assert all(re.search(r"\| \(?[\d,.]+\b", row) for row in rows)


def test_new_items_are_measured_beside_their_neighbours(toy):
    newest = toy.timestamp > toy.timestamp.quantile(0.95)
    toy.loc[newest, "item_id"] += "-new"
    items = toy[["item_id"]].drop_duplicates()
    items["kind"] = items.item_id.str[:2]
    figures = new_items.measure(toy, items, **QUICK)
    assert all(0 < float(figure) <= 1 for figure in figures.values())


def test_a_subprocess_runs_the_checkouts_code():
    Path("old", "recbole_wpgrec").mkdir(parents=True)
    Path("old", "recbole_wpgrec", "__init__.py").write_text("print('the old one')")
    bench = Bench("toy", Path())
    assert bench.python("-c", "import recbole_wpgrec", checkout=Path("old")) == "the old one\n"


def test_the_docs_tables_are_those_of_the_stored_results():
    pages = "".join(page.read_text("utf-8") for page in tables.RESULTS.parent.glob("*.md"))
    made = list(tables.tables())
    assert len(made) == 5
    assert [table for table in made if table not in pages] == []
