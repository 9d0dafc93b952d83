"""Refits, splits without validation, and files that come split."""

from pathlib import Path

import numpy as np
import pytest
from support import QUICK, as_lists, sequences

from recbole_wpgrec import InputError
from recbole_wpgrec.data.split import TRAIN, VALID
from recbole_wpgrec.host.assembly import configure, create_trainer, load_data, merge_settings
from recbole_wpgrec.host.evaluation import rank
from recbole_wpgrec.host.training import train_epochs

FILES = ["train", "valid", "test"]


def loaded(model, trains=TRAIN, **settings):
    return load_data(configure(model, "toy", QUICK | settings), trains=trains)


def by_id(dataset, users, histories):
    lists = [dataset.item_ids[items].tolist() for items in as_lists(histories)]
    return sorted(
        (u, items) for u, items in zip(dataset.user_ids[users], lists, strict=True) if items
    )


def contents(loaders):
    """By id: the training histories, and each held-out part's histories and targets."""
    dataset = loaders.train.dataset
    found = [by_id(dataset, np.arange(dataset.user_num), dataset.split.train)]
    for loader in filter(None, loaders[1:]):
        found += [by_id(dataset, loader.users, x) for x in (loader.histories, loader.targets)]
    return found


def trains_and_ranks(loaders):
    trainer = create_trainer(loaders.train.config, loaders.train.dataset)
    epochs = list(train_epochs(trainer, loaders.train, loaders.valid, show_progress=False))
    assert [epoch.valid is not None for epoch in epochs] == [bool(loaders.valid)] * len(epochs)
    return rank(trainer.model, loaders.test).items.all()


@pytest.mark.parametrize("model", ["WPGRec", "GRU4Rec", "BPR", "EASE"])
@pytest.mark.parametrize("protocol", [None, "days"])
def test_a_refit_trains_on_the_validation_rows_and_meets_the_same_test(toy, model, protocol):
    first, second = (loaded(model, part, **merge_settings(protocol)) for part in (TRAIN, VALID))
    assert contents(second)[1:] == contents(first)[3:]
    before, after = first.train.dataset, second.train.dataset
    known = before.split.histories(2)
    assert as_lists(after.split.train) == as_lists(known)
    assert after.catalogue.counts.sum() == after.inter_matrix().sum() == len(known.items)
    assert len(after) - len(before) == np.sum(before.split.parts == VALID)
    if model == "BPR":
        assert second.train._sampler.used_ids.tolist() == [*map(set, as_lists(known))]
    assert trains_and_ranks(second)


def test_a_refit_keeps_the_automatic_settings(toy):
    config = configure("WPGRecPlus", "toy", {})
    load_data(config)
    config["epochs"] = 7
    load_data(config, trains=VALID)
    assert config["epochs"] == 7


def test_leave_one_out_without_validation(toy):
    loaders = loaded("GRU4Rec", eval_args={"split": {"LS": "test_only"}})
    assert contents(loaders) == contents(loaded("GRU4Rec", VALID))
    assert trains_and_ranks(loaders)


def write_parts(tables, header):
    for name, rows in tables.items():
        lines = ["\t".join(header), *("\t".join(map(str, row)) for row in rows)]
        Path(f"dataset/toy/toy.{name}.inter").write_text("\n".join(lines))
    Path("dataset/toy/toy.inter").unlink(missing_ok=True)


def places(length):
    return {"train": range(length - 2), "valid": [length - 2], "test": [length - 1]}


@pytest.mark.parametrize("model", ["WPGRec", "BPR"])
@pytest.mark.parametrize("has_times", [True, False])
def test_files_of_rows_give_their_own_split(toy, model, has_times):
    expected, refitted = contents(loaded(model)), contents(loaded(model, VALID))
    tables = {
        name: [(u, s[n], n) for u, s in sequences(toy).items() for n in places(len(s))[name]]
        for name in FILES
    }
    tables["test"].append(("a stranger", "i1", 0))
    tables["both"] = tables["train"] + tables["valid"]
    if has_times:
        tables = {name: rows[::-1] for name, rows in tables.items()}
    write_parts(
        tables, ["user_id:token", "item_id:token", "timestamp:float" if has_times else "n:float"]
    )
    loaders = loaded(model, benchmark_filename=FILES)
    assert contents(loaders) == expected
    assert loaders.test.dataset.dropped == {"valid": 0, "test": 1}
    assert contents(loaded(model, VALID, benchmark_filename=FILES)) == refitted
    assert contents(two := loaded(model, benchmark_filename=["both", "test"])) == refitted
    assert trains_and_ranks(two)


@pytest.mark.parametrize("model", ["WPGRec", "GRU4Rec", "BPR"])
@pytest.mark.parametrize("window", [4, 50])
def test_files_of_examples_give_back_their_histories(toy, model, window):
    expected, refitted = contents(loaded(model)), contents(loaded(model, VALID))
    tables = {
        name: [
            (user, " ".join(s[:n][-window:]), s[n])
            for user, s in sequences(toy).items()
            for n in places(len(s))[name]
            if n
        ]
        for name in FILES
    }
    write_parts(tables, ["user_id:token", "item_id_list:token_seq", "item_id:token"])
    settings = {"benchmark_filename": FILES, "alias_of_item_id": ["item_id_list"]}
    for part in (1, 3):
        expected[part] = [(user, items[-window:]) for user, items in expected[part]]
    assert contents(loaders := loaded(model, **settings)) == expected
    assert contents(loaded(model, VALID, **settings)) == [refitted[0], *expected[3:]]
    assert not loaders.test.queries.is_new.any()
    assert trains_and_ranks(loaders)


def test_sessions_with_an_id_for_each_example_are_counted_once(toy):
    tables = {
        "train": [(1, "a b", "c"), (2, "a", "b"), (3, "a", "b"), (4, "d", "a")],
        "test": [(5, "c d", "b"), (6, "c", "d")],
    }
    write_parts(tables, ["session_id:token", "item_id_list:token_seq", "item_id:token"])
    loaders = loaded("GRU4Rec", benchmark_filename=list(tables), USER_ID_FIELD="session_id")
    train, shown, targets = (sorted("".join(s) for _, s in part) for part in contents(loaders))
    assert (train, shown, targets) == (["ab", "abc", "da"], ["c", "cd"], ["b", "d"])
    windows = loaders.test.dataset[:]["item_id_list"].numpy()
    assert ["".join(loaders.test.dataset.item_ids[w[w > 0]]) for w in windows] == ["cd", "c"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"benchmark_filename": ["train"]}, r"expected \[train, valid, test\]"),
        ({"benchmark_filename": ["train", "absent"]}, "toy.absent.inter"),
        ({"benchmark_filename": ["train", "test"], "rm_dup_inter": "first"}, "as they are"),
        ({"benchmark_filename": ["train", "test"], **merge_settings("time")}, "gives the split"),
        ({"benchmark_filename": ["train", "lists"]}, "only some files have item_id_list"),
    ],
)
def test_bad_files_are_refused(toy, settings, message):
    header = ["user_id:token", "item_id:token"]
    write_parts({"train": [("u", "a"), ("u", "b")], "test": [("u", "c")]}, header)
    write_parts({"lists": [("u", "c", "a b")]}, [*header, "item_id_list:token_seq"])
    with pytest.raises(InputError, match=message):
        loaded("Pop", **settings)
