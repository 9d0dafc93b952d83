"""Nothing is lost, and nothing is executed."""

import errno
import os
import sys
from pathlib import Path
from subprocess import run as run_process

import pytest
from support import QUICK, random_log

from recbole_wpgrec import InputError, Recommender, run
from recbole_wpgrec.cli import main
from recbole_wpgrec.files import parse_yaml

SMALL = QUICK | {"epochs": 2, "embedding_size": 8, "threads": 1}
FIT = ["fit", "log.csv", *(f"--{key}={value}" for key, value in SMALL.items())]
WRITES = 10  # two checkpoints and four files of the held-out run; two checkpoints and two files

# Each child is killed in the middle of one write. Forking spares each the imports.
KILLED_FITS = f"""
import itertools, os, sys, torch._dynamo
from recbole_wpgrec import Recommender
from recbole_wpgrec.cli import main

for last in range({WRITES}):
    if not os.fork():
        writes = itertools.count()
        def fsync(file):
            if next(writes) == last:
                os.ftruncate(file, 9)
                os.kill(os.getpid(), 9)
        os.fsync = fsync
        os._exit(main([*sys.argv[1:], f"--out=killed-{{last}}"]))
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -9
"""


@pytest.fixture
def unbroken():
    random_log().to_csv("log.csv", index=False)
    return Recommender.fit("log.csv", **SMALL)


def assert_resumes(folder, unbroken):
    assert main([*FIT, f"--out={folder}", "--resume"]) == 0
    resumed = Recommender.load(folder)
    assert resumed.held_out.equals(unbroken.held_out)
    assert resumed.recommend().equals(unbroken.recommend())
    assert not [*Path(folder).rglob("*.part"), *Path(folder).rglob("checkpoint.pt")]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_after_a_kill_during_any_write_resume_ends_like_an_unbroken_fit(unbroken):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TMPDIR": str(Path.cwd())}
    run_process([sys.executable, "-c", KILLED_FITS, *FIT], env=environment, check=True)
    for write in range(WRITES):
        assert_resumes(f"killed-{write}", unbroken)


@pytest.mark.parametrize(
    ("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space"), 1)]
)
def test_ctrl_c_and_a_full_disk_leave_the_last_checkpoint(unbroken, monkeypatch, failure, status):
    checkpoint, kept = Path("model/.unfinished/held-out/checkpoint.pt"), []

    def fail_after_the_first_checkpoint(_):
        if checkpoint.exists():
            kept.append(checkpoint.read_bytes())
            raise failure

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fail_after_the_first_checkpoint)
        assert main([*FIT, "--out=model"]) == status
    assert [checkpoint.read_bytes()] == kept
    assert_resumes("model", unbroken)


def test_a_model_has_the_usual_permissions_and_outlives_a_failed_save(unbroken):
    resource = pytest.importorskip("resource")
    unbroken.save("model")
    path, limits = Path("model/model.safetensors"), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert path.stat().st_mode == Path("log.csv").stat().st_mode
    before = path.read_bytes()
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.safetensors"):
            unbroken.save("model", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [file.read_bytes() for file in path.parent.rglob("*") if file.is_file()] == [before]


def test_a_finished_or_unfinished_fit_is_not_overwritten_unasked(unbroken):
    assert main([*FIT, "--out=model"]) == 0
    before = Path("model/model.safetensors").read_bytes()
    assert main([*FIT, "--out=model"]) == main([*FIT, "--out=model", "--resume", "--seed=1"]) == 2
    assert main([*FIT, "--out=model", "--resume"]) == 0
    assert Path("model/model.safetensors").read_bytes() == before
    for name in ("model.safetensors", "result.json"):
        Path("model", name).unlink()
    assert main([*FIT, "--out=model"]) == 2
    assert main([*FIT, "--out=model", "--overwrite"]) == 0


def test_no_text_is_evaluated(unbroken):
    code = "open('executed','w')"
    Path("plain.yaml").write_text(f"learning_rate: {code}")
    Path("tagged.yaml").write_text("epochs: !!python/object/apply:builtins.open [executed, w]")
    for flag in (f"--seed={code}", "--config_files=plain.yaml", "--config_files=tagged.yaml"):
        assert main([*FIT, "--out=model", flag]) == 2
    unbroken.saved.config["wavelet"] = code
    unbroken.save("model")
    assert main(["recommend", "model"]) == 2
    assert not Path("executed").exists()


@pytest.mark.parametrize("group", ["network", "lags", "histories"])
def test_a_model_that_lacks_a_part_is_refused(unbroken, group):
    del unbroken.saved.tensors[f"{group}.{next(iter(unbroken.saved.group(group)))}"]
    unbroken.save("model")
    with pytest.raises(InputError, match="damaged"):
        Recommender.load("model")


@pytest.mark.parametrize(
    "text",
    [
        "[" * 40 + "]" * 40,
        "[" * 5000,
        "&loop [*loop]",
        "- &a0 [1]\n" + "".join(f"- &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(12)),
    ],
    ids=["deep", "deeper than Python", "endless", "huge"],
)
def test_yaml_beyond_the_limits_is_refused(text):
    with pytest.raises(InputError, match="nested over 30 deep, or holds over 100,000 values"):
        parse_yaml(text)


@pytest.mark.parametrize(
    ("model", "settings", "limit", "cause"),
    [
        ("WPGRecPlus", {"embedding_size": 4096}, 2**30, "lower embedding_size"),
        ("WPGRec", {"embedding_size": 2, "train_batch_size": 400}, 2**14, "lower .*LIST_LENGTH"),
        ("EASE", {}, 2**15, "matrices of 60 × 60 items"),
    ],
)
def test_a_run_that_cannot_fit_in_memory_is_refused(
    toy, monkeypatch, model, settings, limit, cause
):
    monkeypatch.setattr("recbole_wpgrec.host.memory.memory_limit", lambda: limit)
    with pytest.raises(InputError, match=f"needs over .* GB .*{cause}"):
        run(model, "toy", **settings)
