import json
import re
import shutil
import stat
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pytest
import recbole
from support import QUICK, read_lists

from recbole_wpgrec import InputError, SavedModel, compare, folders, run, tune
from recbole_wpgrec.cli.flags import parse_settings
from recbole_wpgrec.data.atomic import fingerprint
from recbole_wpgrec.experiments.identity import Identity
from recbole_wpgrec.experiments.progress import Progress
from recbole_wpgrec.host.assembly import configure

FIRST_VERSION = Path(__file__).parents[1] / "fixtures" / "folders-0.1"


def content(folder):
    return {p.name: p.read_bytes() for p in Path(folder).glob("[!.]*") if p.is_file()}


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_the_old_run_stays_until_its_successor_is_whole(toy, monkeypatch, has_checkpoint):
    old, files, save = run("Pop", "toy", out="run", **QUICK), content("run"), Progress.save
    with monkeypatch.context() as patch:
        patch.setattr(Progress, "save", lambda *args: interrupt(has_checkpoint and save(*args)))
        with pytest.raises(KeyboardInterrupt):
            run("BPR", "toy", out="run", overwrite=True, **QUICK)
    assert files.items() <= content("run").items()
    assert run("Pop", "toy", out="run", resume=True, **QUICK) == old
    with pytest.raises(InputError, match="the model was Pop"):
        run("EASE", "toy", out="run", resume=True, **QUICK)
    resumed = run("BPR", "toy", out="run", resume=True, **QUICK)
    assert resumed["test"] == run("BPR", "toy", **QUICK)["test"]
    assert {path.name for path in Path("run").iterdir()} == files.keys()


def write(names, text, **flags):
    with folders.claim("out", **flags) as folder:
        folder.begin()
        for name in names:
            (folder.draft / name).parent.mkdir(exist_ok=True)
            (folder.draft / name).write_text(text)
        folder.commit({"run_id": text})


@pytest.mark.parametrize("moves", range(6))
def test_a_swap_that_is_killed_leaves_the_old_result_or_is_completed(monkeypatch, moves):
    write(["model.safetensors", "kept.csv", "inner/gone.csv"], "old")
    replace, left = Path.replace, iter(range(moves))
    with monkeypatch.context() as patch, suppress(StopIteration, RuntimeError):
        patch.setattr(Path, "replace", lambda *args: (next(left), replace(*args))[1])
        write(["model.safetensors", "kept.csv"], "new", overwrite=True)
    with folders.claim("out", overwrite=True) as folder:
        whole = folder.result()["run_id"]
    assert whole == ("old" if moves < 2 else "new")
    assert Path("out/model.safetensors").read_text() == Path("out/kept.csv").read_text() == whole
    assert Path("out/inner").exists() == (whole == "old")


def test_only_what_was_written_is_deleted():
    Path("out").mkdir()
    Path("out/test_users.csv").write_text("mine")
    write(["model.safetensors", "a.csv", "b.csv"], "old")
    Path("out/b.csv").write_text("mine now")
    write(["model.safetensors"], "new", overwrite=True)
    assert content("out").keys() == {"model.safetensors", "result.json", "test_users.csv", "b.csv"}


def test_a_list_of_files_does_not_lead_out_of_its_folder():
    write(["model.safetensors"], "old")
    Path("mine").write_text("mine")
    Path("out/result.json").write_text(json.dumps({"run_id": "", "files": {"../mine": 4}}))
    write(["model.safetensors"], "new", overwrite=True)
    assert Path("mine").exists()


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("result.json", lambda: run("Pop", "toy", out=".", overwrite=True)),
        ("test_users.csv", lambda: run("Pop", "toy", out=".", overwrite=True)),
        ("best.yaml", lambda: tune("EASE", "toy", out=".")),
        ("results.csv", lambda: compare(models="Pop", datasets="toy", out=".")),
    ],
)
def test_a_users_file_in_the_way_stops_the_command(toy, name, command):
    Path(name).write_text('{"model": "mine"}')
    with pytest.raises(InputError, match=f"{name} would be replaced"):
        command()
    assert {path.name for path in Path().iterdir()} == {"dataset", name}
    assert Path(name).read_text() == '{"model": "mine"}'


def test_a_second_command_is_refused(toy):
    with folders.claim("run"), pytest.raises(InputError, match="Another command is writing"):
        run("Pop", "toy", out="run", overwrite=True)
    assert not Path("run").exists()


def test_replaced_files_keep_their_permissions_and_links():
    write(["model.safetensors", "a.csv"], "old")
    Path("out/model.safetensors").rename("elsewhere")
    Path("out/model.safetensors").symlink_to(Path("elsewhere").resolve())
    private = [Path("elsewhere"), Path("out/a.csv"), Path("out/result.json")]
    for path in private:
        path.chmod(0o600)
    write(["model.safetensors", "a.csv"], "new", overwrite=True)
    assert {stat.S_IMODE(path.stat().st_mode) for path in private} == {0o600}
    assert Path("elsewhere").read_text() == "new"


@pytest.fixture
def first_version():
    shutil.copytree(FIRST_VERSION, ".", dirs_exist_ok=True)


def test_a_cell_of_version_0_1_is_kept_and_can_be_replaced(first_version):
    cell = Path("comparison/toy/ItemKNN/seed-1")
    before, plan = content(cell), {"datasets": "toy", "seeds": 1, "out": "comparison"}
    figures = dict(compare(models="ItemKNN", k=5, **plan)[["metric", "value"]].values)
    assert figures == json.loads(before["result.json"])["test"]
    assert content(cell) == before
    assert SavedModel.load(cell).model == "ItemKNN"
    for changed in ({"k": 6}, {"k": 5, "refit": True}):
        with pytest.raises(InputError, match="holds other work"):
            compare(models="ItemKNN", **plan, **changed)
    run("Pop", "toy", out=cell, overwrite=True, evaluate_test=False)
    assert content(cell).keys() == {"result.json", "model.safetensors"}


def test_a_run_on_the_bundled_dataset_of_either_recbole_is_kept():
    """The two differ in their line ends."""
    bundled = Path(recbole.__file__).parent / "dataset_example" / "ml-100k"
    for root, end in (("lf", b"\n"), ("crlf", b"\r\n")):
        for path in shutil.copytree(bundled, Path(root, "ml-100k")).iterdir():
            path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", end))
    first = run("Pop", "ml-100k", data_path="lf", out="out", evaluate_test=False)
    assert first["fingerprint"] != fingerprint(Path("crlf/ml-100k"))
    for place in ({"data_path": "crlf"}, {}):
        assert run("Pop", "ml-100k", out="out", resume=True, evaluate_test=False, **place) == first


@pytest.mark.parametrize(
    ("model", "settings", "first_loss"),
    [
        ("BPR", {}, 0.7016425132751465),
        (
            "WPGRec",
            {"attention_size": 2, "MAX_ITEM_LIST_LENGTH": 4, "softmax_precision": "float32"},
            23.09218978881836,
        ),
    ],
)
def test_a_checkpoint_of_version_0_1_resumes(first_version, model, settings, first_loss):
    settings = settings | {"out": f"interrupted-{model}", "embedding_size": 4, "epochs": 2}
    with pytest.raises(InputError, match="another configuration"):
        run(model, "toy", resume=True, refit=True, **settings)
    curve = run(model, "toy", resume=True, **settings)["curve"]
    assert [epoch["epoch"] for epoch in curve] == [1, 2]
    assert curve[0]["loss"] == first_loss
    assert read_lists(settings["out"]).user_id.nunique() == 8


@pytest.mark.parametrize("keeps_settings", [True, False], ids=["result", "checkpoint"])
def test_a_refusal_names_the_flags_with_which_version_0_1_ran(first_version, keeps_settings):
    stored = json.loads(Path("WPGRecPlus.json").read_text())
    if not keeps_settings:
        stored = {"run_id": stored["run_id"]}

    def identity(settings):
        return Identity.of(configure("WPGRecPlus", "toy", settings))

    named = re.findall(r"--\w+=[^\s)]+", identity({}).difference(stored))
    assert identity(parse_settings(named)).matches(stored)
    assert not identity(parse_settings(named) | {"refit": True}).matches(stored)


def test_a_search_of_version_0_1_goes_on(first_version):
    before = pd.read_csv("search/trials.csv")
    tune("EASE", "toy", out="search", trials=3)
    after = pd.read_csv("search/trials.csv")
    assert after[:2].equals(before)
    assert after.state.tolist() == ["COMPLETE"] * 3
