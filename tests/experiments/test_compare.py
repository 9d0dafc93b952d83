import json
import os
import re
import shutil
import subprocess
import sys
import time
from base64 import b64decode
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml
from filelock import FileLock
from recbole.model.general_recommender.bpr import BPR
from support import QUICK, random_log, write_dataset

from recbole_wpgrec import InputError, compare, run
from recbole_wpgrec.cli import main
from recbole_wpgrec.experiments.plan import Experiment, pick_entries
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.registry import find_model

HOSTILE = "=<script>alert(1)</script> | 50% & $x_1^2# {λ₁} \\input é 日"
EXPERIMENT = {
    "title": "<b>title</b>",
    "datasets": "toy",
    "seeds": [1, 2],
    "models": [
        {"model": "WPGRec", "epochs": 6},
        {"name": HOSTILE, "model": "EASE", "config": {"reg_weight": 5.0}, "seeds": 1},
        {"name": "[hurried]", "model": "SASRec", "time_limit": 1e-6, "seeds": 1},
    ],
    "published": [{"name": "WPGRec", "source": "a paper", "figures": {"toy": {"hit@10": 1.0}}}],
    "wavelet": "haar",
    **QUICK,
}


def cells_of(experiment):
    return [
        cell for series in experiment.series(Path("out"), None, {}) for cell in series.cells({})
    ]


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    root = tmp_path_factory.mktemp("comparison")
    write_dataset(random_log(), root=root / "dataset")
    (root / "experiment.yaml").write_text(yaml.safe_dump(EXPERIMENT))
    frame = compare(root / "experiment.yaml", out=root / "out", jobs=2, data_path=root / "dataset")
    return root / "out", frame


def test_results_are_those_of_single_runs(comparison, toy):
    out, frame = comparison
    assert list(frame)[:5] == ["model", "dataset", "seed", "metric", "value"]
    assert len(frame) == 4 * 4
    assert pd.read_csv(out / "results.csv").value.tolist() == pytest.approx(frame.value.tolist())
    alone = run("WPGRec", "toy", seed=2, wavelet="haar", **QUICK | {"epochs": 6})["test"]
    assert dict(frame.query("model == 'WPGRec' and seed == 2")[["metric", "value"]].values) == alone


def test_the_table_has_means_marks_gains_and_published_rows_apart(comparison):
    out, frame = comparison
    table = (out / "table.md").read_text()
    ndcg = frame.query("metric == 'ndcg@10'").groupby("model").value.agg(["mean", "std"])
    (best, spread), (second, _) = ndcg.loc["WPGRec"], ndcg.loc[HOSTILE]
    assert f"**{best:.4f} ± {spread:.4f}**" in table
    assert f"<u>{second:.4f}</u>" in table
    assert f"| {best / second - 1:+.1%} |" in table
    assert r"| \[hurried\] † | 1 |" in table
    assert "| WPGRec (published) |  | 1.0000 |" in table


def test_names_stay_text(comparison):
    out, _ = comparison
    report, table = (out / "report.html").read_text(), (out / "table.md").read_text()
    assert "alert(1)</script>" not in report + table
    assert "<b>title" not in report + table
    assert "&lt;script&gt;alert(1)" in report
    assert r"\| 50% &amp; \$x\_1" in table
    assert f"\n'{HOSTILE}," in (out / "results.csv").read_text()


def test_the_report_is_one_file_with_four_charts(comparison):
    out, _ = comparison
    report = (out / "report.html").read_text()
    shown = {
        b64decode(svg) for svg in re.findall(r'src="data:image/svg\+xml;base64,(.*?)"', report)
    }
    assert len(shown) == report.count(" src=") == 4
    assert shown == {path.read_bytes() for path in out.glob("figures/toy-*.svg")}
    assert [path.read_bytes()[:4] for path in out.glob("figures/*.pdf")] == [b"%PDF"] * 4
    assert not any(b"<script" in svg for svg in shown)


def test_latex_names_are_escaped(comparison):
    latex = (comparison[0] / "table.tex").read_text()
    assert (
        r"50\% \& \$x\_1\textasciicircum{}2\# \{$\lambda$1\} \textbackslash{}input \'{e}" in latex
    )
    assert latex.isascii()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_table_compiles(comparison):
    command = [
        "pdflatex",
        "-halt-on-error",
        "-interaction=nonstopmode",
        comparison[0] / "table.tex",
    ]
    subprocess.run(command, check=True)
    assert Path("table.pdf").stat().st_size


def test_a_cell_is_replaced_only_if_it_differs_and_only_with_overwrite(toy):
    def finished_at(**settings):
        compare(models="EASE", datasets="toy", seeds=1, out="out", **settings)
        return Path("out/toy/EASE/seed-1/result.json").stat().st_mtime_ns

    first = finished_at()
    with pytest.raises(InputError, match=r"it ran with --reg_weight=250.0\).*--overwrite"):
        finished_at(reg_weight=3)
    assert finished_at(show_progress=False, worker=1, overwrite=True) == first
    second = finished_at(reg_weight=3, overwrite=True)
    write_dataset(toy[1:])
    with pytest.raises(InputError, match="the data has changed"):
        finished_at(reg_weight=3)
    assert first < second < finished_at(reg_weight=3, overwrite=True)


def test_a_cells_memory_is_its_own(toy):
    ballast = b"x" * 2**31
    compare(models="Pop", datasets="toy", seeds=1, out="out")
    result = json.loads(Path("out/toy/Pop/seed-1/result.json").read_text())
    assert 100 < result["peak_memory_mb"] < len(ballast) / 2**20


def test_a_cell_trains_without_anomaly_detection(toy):
    class Watchful(find_model("GRU4Rec")):
        def calculate_loss(self, interaction):
            assert not torch.is_anomaly_enabled()
            return super().calculate_loss(interaction)

    frame = compare(models=[Watchful], datasets="toy", seeds=1, out="out", **QUICK)
    assert len(frame)
    assert not frame.attrs["failures"]


def test_a_failure_is_shown_and_loses_no_other_cell(toy, capsys):
    Path("mine.py").write_text(
        "from recbole.model.general_recommender.bpr import BPR\n"
        "class Broken(BPR):\n"
        "    def calculate_loss(self, interaction): raise RuntimeError('out of ideas')\n"
    )
    assert (
        main(["compare", "--models=mine:Broken,Pop", "--datasets=toy", "--seeds=1", "--out=out"])
        == 1
    )
    table = capsys.readouterr().out
    assert "| Broken | 0 (1 failed) | failed |" in table
    assert "Broken on toy, seed 1 failed: RuntimeError: out of ideas" in table
    assert set(pd.read_csv("out/results.csv").model) == {"Pop"}


def test_a_model_that_filters_the_data_for_itself_is_not_ranked(toy):
    Path("dataset/toy/toy.item").write_text(
        "\n".join(["item_id:token", *set(toy.item_id) - {"i1"}])
    )
    filtering = {"model": "EASE", "load_col": {"item": ["item_id"]}}
    frame = compare(models=["Pop", filtering], datasets="toy", seeds=1, out="out", jobs=2)
    assert frame.attrs["failures"] == {"EASE on toy, seed 1": "its split differs from that of Pop"}


def test_an_entrys_files_count(toy):
    Path("knn.yaml").write_text("model: ItemKNN\nseed: 2020\nk: 3\nmetrics: [MRR]\ngpu_id: 1")
    models = [{"model": "ItemKNN", "config_files": "knn.yaml"}, "Pop"]
    environment = dict(os.environ)
    knn, pop = cells_of(Experiment.read({"models": models, "datasets": "toy", "seeds": 1}))
    assert (knn.config["k"], knn.seed, knn.config["gpu_id"]) == (3, 1, 1)
    assert pop.config["metrics"] == ["Hit", "NDCG", "MRR"]
    assert "gpu_id" not in pop.settings
    assert os.environ == environment


def test_naming_some_models_of_a_file_keeps_their_settings(toy):
    entries = [{"model": "EASE", "reg_weight": 5.0}, {"model": "EASE", "name": "plain"}, "ItemKNN"]
    Path("all.yaml").write_text(yaml.safe_dump({"models": entries, "datasets": "toy", "seeds": 1}))
    frame = compare("all.yaml", models=["EASE", "Pop"], out="out")
    assert set(frame.model) == {"EASE", "Pop"}
    result = json.loads(Path("out/toy/EASE/seed-1/result.json").read_text())
    assert result["config"]["reg_weight"] == 5


def test_a_class_takes_the_settings_of_its_name_and_is_not_replaced():
    entries = [{"model": "BPR", "epochs": 3}, {"model": "absent:Mine", "epochs": 4}]
    mine = type("Mine", (BPR,), {})
    assert pick_entries(entries, [BPR, "Mine", mine, "other:Mine", "Pop"]) == [
        {"model": BPR, "epochs": 3},
        {"model": "absent:Mine", "epochs": 4},
        {"model": mine, "epochs": 4},
        {"model": "other:Mine", "epochs": 4},
        "Pop",
    ]


def test_a_comparison_forward_in_time_tunes_refits_and_says_whom_it_judged(toy):
    models = [{"model": "EASE", "baseline": False}, "Trending"]
    plan = {"datasets": "toy", "seeds": 1, "tune": 1, "exclude_history": False}
    frame = compare(models=models, config_files="time", out="out", **plan)
    judged = json.loads(Path("out/toy/EASE/seed-1/result.json").read_text())["judged"]
    table = Path("out/table.md").read_text("utf-8")
    assert frame.refit.tolist() == [True] * len(frame) != []
    assert f"Judged: {judged['users']} users, {judged['visits']} visits" in table
    assert "| EASE (refit) | Recall@10 | Trending (refit) |" in table
    assert "nan" not in table


def test_your_own_class_is_the_model_under_test():
    class Mine(BPR):
        pass

    def baselines(*models):
        experiment = Experiment.read({"models": models, "datasets": "toy"})
        return [variant.label for variant in experiment.models if experiment.is_baseline(variant)]

    assert baselines("WPGRec", "BPR", Mine) == ["WPGRec", "BPR"]
    assert baselines("WPGRec", "BPR", {"model": Mine, "baseline": True}) == ["BPR", "Mine"]


def test_one_table_spans_the_datasets_and_tests_only_the_metrics_asked_for(toy):
    write_dataset(random_log(users=150, seed=1), name="more_users")
    plan = {"datasets": ["toy", "more_users"], "seeds": 1, "metrics": "NDCG", "topk": 10}
    frame = compare(models=[{"model": "EASE", "baseline": False}, "Pop"], out="out", **plan)
    table, latex = (Path("out", name).read_text("utf-8") for name in ("table.md", "table.tex"))
    ease = frame.query("model == 'EASE' and metric == 'ndcg@10'").value.tolist()
    assert "| Model | toy NDCG@10 | more\\_users NDCG@10 |" in table
    assert re.search(rf"\| EASE \| \*\*{ease[0]:.4f}\S+ \| \*\*{ease[1]:.4f}\*\*\\\* \|", table)
    assert re.findall(r"\| EASE \| (\w+@\d+) \| Pop", table) == ["NDCG@10"] * 2
    labels = re.findall(r"\\label\{(.*)\}", latex)
    assert labels[:3] == ["tab:results", "tab:toy", "tab:toy-gains"]
    assert len(set(labels)) == 5


# It has no `__main__` guard, which a process of multiprocessing's would need.
SCRIPT = """
import os, time, recbole_wpgrec
from recbole.model.general_recommender.bpr import BPR

class Slow(BPR):
    def calculate_loss(self, interaction):
        os.mkdir("started")
        time.sleep(600)

recbole_wpgrec.compare(models=[Slow], datasets="toy", seeds=1, out="out")
"""


def test_a_cell_ends_with_its_comparison(toy):
    Path("script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, "script.py"]) as comparison:
        while not Path("started").exists():
            assert comparison.poll() is None
            time.sleep(0.05)
        try:
            with pytest.raises(InputError, match="Another command is writing"):
                compare(models="Pop", datasets="toy", seeds=1, out="out")
        finally:
            comparison.terminate()
    with FileLock("out/toy/Slow/seed-1/.wpgrec.lock", timeout=60):  # free once the cell is gone
        assert not Path("out/toy/Slow/seed-1/result.json").exists()


def test_shards_fill_one_folder(toy):
    plan = {"models": ["Pop", "EASE"], "datasets": "toy", "seeds": 1, "out": "out"}
    assert compare(shard="3/3", **plan).empty
    assert set(compare(shard="0/2", **plan).model) == {"EASE"}
    assert "incomplete: 1 cells to come" in Path("out/table.md").read_text("utf-8")
    assert not Path("out/toy/Pop").exists()
    assert set(compare(shard="1/2", **plan).model) == {"Pop", "EASE"}
    assert "incomplete" not in Path("out/table.md").read_text("utf-8")
    with pytest.raises(InputError, match="expected one like 2/8"):
        compare(shard="3/2", **plan)


def test_a_local_class_can_join_and_a_crash_is_a_failure(toy):
    class Local(BPR):
        pass

    class Crashing(BPR):
        def calculate_loss(self, interaction):
            os.kill(os.getpid(), 9)

    frame = compare(models=[Local, Crashing], datasets="toy", seeds=1, out="out", jobs=2, epochs=1)
    assert frame.attrs["failures"] == {"Crashing on toy, seed 1": "killed by signal 9"}
    assert json.loads(Path("out/toy/Local/seed-1/result.json").read_text())["model"] == "Local"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["Pop", "Pop"]}, "pop appears twice"),
        ({"models": ["Pop", "SASRek"]}, "Did you mean SASRec"),
        ({"models": [{"model": "Pop", "name": "WPGRec"}]}, "may not stand under the name WPGRec"),
        (
            {"models": ["Pop", {"model": "EASE", "exclude_history": False}]},
            "exclude_history differs",
        ),
        ({"models": ["WPGRec", {"model": "EASE", "wavelet": "haar"}]}, "wavelet is not a"),
        ({"models": ["Pop", "WPGRec"], "wavlet": "haar"}, "wavlet is not a"),
        ({"models": "Pop", "datasets": ["toy", "absent"]}, "no dataset absent"),
        ({"models": "Pop", "seed": 3}, "use models, datasets, seeds"),
        ({"models": {"model": "Pop", "config_files": "absent.yaml"}}, "absent.yaml: No such file"),
        ({"models": {"model": "EASE", "space": {"k": [1]}}, "tune": 2}, "k is not a"),
        ({"models": "Pop", "tune": True}, "tune = True"),
        ({"models": "Pop", "jobs": 0}, "jobs = 0"),
        ({}, "models is missing"),
    ],
)
def test_a_bad_experiment_stops_before_any_cell(toy, arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**{"datasets": "toy", "out": "out"} | arguments)
    assert not Path("out").exists()


def test_a_row_may_have_other_settings_on_another_dataset():
    models = [{"model": "ItemKNN", "datasets": name, "k": k} for name, k in (("a", 3), ("b", 4))]
    experiment = Experiment.read({"models": models, "datasets": ["a", "b"], "seeds": 1})
    found = [(str(cell), cell.config["k"]) for cell in cells_of(experiment)]
    assert found == [("ItemKNN on a, seed 1", 3), ("ItemKNN on b, seed 1", 4)]


@pytest.mark.parametrize(
    "path", sorted((PROPERTIES / "experiment").iterdir()), ids=lambda p: p.name
)
def test_shipped_experiments_are_valid(path):
    experiment = Experiment.read(read_yaml(path) | {"seeds": 42})
    cells = cells_of(experiment)
    assert len({cell.folder for cell in cells}) == len(cells) >= len(experiment.models)
