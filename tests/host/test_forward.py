"""The cut in time, against a slow and obvious version of it."""

import logging
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import DAY, QUICK, random_log, write_dataset

from recbole_wpgrec import InputError
from recbole_wpgrec.data.split import TEST, TRAIN, VALID
from recbole_wpgrec.evaluation.ranking import exclude, pairs, top_k
from recbole_wpgrec.evaluation.rules import RULES
from recbole_wpgrec.host.assembly import configure, create_trainer, load_data, merge_settings
from recbole_wpgrec.host.evaluation import masked_scores, rank
from recbole_wpgrec.host.training import train_epochs
from recbole_wpgrec.models.rules import Trending

START = 1_600_041_600  # a midnight
CUTS = START + 28 * DAY, START + 34 * DAY
DATES = {"split": {"time": [str(pd.Timestamp(cut, unit="s")) for cut in CUTS]}}


def shop_log():
    """Orders of several lines, with repeats, doubled lines, and users and items that come late."""
    log = random_log(items=30)
    log["timestamp"] = START + (log.timestamp - log.timestamp.min()) // (2 * DAY) * 2 * DAY
    late = log[log.timestamp >= CUTS[0]]
    extra = [
        log[::9],
        log[::3].assign(timestamp=(log.timestamp[::3] + 4 * DAY).clip(upper=START + 38 * DAY)),
        late[::2].assign(user_id="new " + late.user_id[::2]),
        late[::5].assign(item_id="new " + late.item_id[::5]),
    ]
    return pd.concat([log, *extra], ignore_index=True)


def stage(log, model, trains=VALID, **settings):
    """A trainer, and the loaders in which the parts up to `trains` train."""
    write_dataset(log)
    config = configure(model, "toy", merge_settings("time", QUICK, {"eval_args": DATES}, settings))
    loaders = load_data(config, trains=trains)
    return create_trainer(config, loaders.train.dataset), loaders


def obvious_queries(log, start, end=np.inf):
    """For each user and time: the earlier rows as (time, item), and the visit's items."""
    known, queries = set(log.item_id[log.timestamp < start]), {}
    for (user, time), visit in log.groupby(["user_id", "timestamp"]):
        rows = log[(log.user_id == user) & (log.timestamp < time)]
        if start <= time < end and known & set(rows.item_id):
            history = set(zip(rows.timestamp, rows.item_id, strict=True))
            queries[user, time] = history, set(visit.item_id)
    return queries, known


def rows_of(histories, ids):
    ends = histories.offsets[1:-1]
    pieces = zip(np.split(histories.times, ends), np.split(histories.items, ends), strict=True)
    return [list(zip(times, ids[items], strict=True)) for times, items in pieces]


@pytest.mark.parametrize(("trains", "period"), [(TRAIN, CUTS), (VALID, CUTS[1:])])
def test_a_model_is_shown_each_visits_live_history_and_nothing_else(trains, period):
    log = shop_log()
    loader = stage(log, "GRU4Rec", trains)[1][trains + 1]
    expected, known = obvious_queries(log, *period)
    dataset, batch = loader.dataset, loader.inputs(np.arange(len(loader.users)))
    ids, read = dataset.item_ids, dataset.history_reader
    assert set(dataset.field2id_token["item_id"][1:]) == known
    assert not batch["item_id"].any()
    assert not batch["timestamp"].any()

    found = {}
    for n, (targets, whole, shown) in enumerate(
        zip(
            *(rows_of(x, ids) for x in (loader.targets, read(batch, True), read(batch))),
            strict=True,
        )
    ):
        user = dataset.user_ids[loader.users[n]]
        found[user, targets[0][0]] = set(whole), {item for _, item in targets}
        assert [time for time, _ in whole] == sorted(time for time, _ in set(whole))
        assert shown == [row for row in whole if row[1] in known]
        window = batch["item_id_list"][n][: batch["item_length"][n]].numpy()
        assert ids[window].tolist() == [item for _, item in shown[-6:]]
        assert (batch["user_id"][n] > 0) == (log.timestamp[log.user_id == user].min() < period[0])
    assert found == expected
    assert loader.queries.summary()["new_users"] > 0


def test_a_training_row_sees_only_earlier_visits():
    log = shop_log()
    dataset = stage(log, "GRU4Rec")[1].train.dataset
    batch, ids = dataset[:], dataset.item_ids
    histories = rows_of(dataset.history_reader(batch), ids)
    found = zip(dataset.user_ids[batch["user_id"]], ids[batch["item_id"]], histories, strict=True)
    past = log[log.timestamp < CUTS[1]].drop_duplicates(["user_id", "item_id", "timestamp"])
    expected = []
    for row in past.itertuples():
        earlier = past[(past.user_id == row.user_id) & (past.timestamp < row.timestamp)]
        if len(earlier):
            history = sorted(zip(earlier.timestamp, earlier.item_id, strict=True))
            expected.append((row.user_id, row.item_id, history))
    assert sorted((user, item, sorted(rows)) for user, item, rows in found) == sorted(expected)
    assert dataset.inter_matrix().sum() == len(past)


@pytest.mark.parametrize("model", ["OwnRecentTransitions", "ItemKNN"])
def test_figures_equal_a_count_by_hand(model):
    log = shop_log()
    trainer, loaders = stage(log, model, topk=[3])
    ranking, (queries, known) = rank(trainer.model, loaders.test), obvious_queries(log, CUTS[1])
    lists = ranking.list_table().groupby(["user_id", "timestamp"]).item_id.agg(list)
    figures = defaultdict(lambda: defaultdict(list))
    for (user, time), (history, targets) in queries.items():
        listed, had = lists[user, time][:3], {item for _, item in history}
        gain = sum(1 / np.log2(n + 2) for n, item in enumerate(listed) if item in targets)
        ideal = sum(1 / np.log2(n + 2) for n in range(min(3, len(targets))))
        figures["ndcg@3"][user].append(gain / ideal)
        figures["hit@3"][user].append(gain > 0)
        for kind, wanted in (("", targets), ("repeat_", targets & had), ("new_", targets - had)):
            if wanted:
                figures[f"{kind}recall@3"][user].append(len(wanted & {*listed}) / len(wanted))
    expected = {
        name: np.mean([*map(np.mean, by_user.values())]) for name, by_user in figures.items()
    }
    assert {name: ranking.metrics()[name] for name in expected} == pytest.approx(expected)
    by_user = ranking.user_table().set_index("user_id")["ndcg@3"].to_dict()
    assert by_user == pytest.approx({u: np.mean(x) for u, x in figures["ndcg@3"].items()})

    targets = [item for _, items in queries.values() for item in items]
    facts = loaders.test.queries.summary()
    assert (facts["visits"], facts["users"]) == (len(queries), len(by_user))
    assert 0 < facts["unlistable_share"] == np.mean([item not in known for item in targets])


@pytest.mark.parametrize("excludes", [True, False])
@pytest.mark.parametrize("rule", RULES)
def test_a_rules_lists_are_those_of_its_scores_for_all_items(rule, excludes):
    trainer, loaders = stage(shop_log(), rule, exclude_history=excludes)
    model, queries = trainer.model, loaders.test.queries
    for k in (3, 50):
        histories = queries.histories(np.arange(len(queries)))
        scores = exclude(model.rule.scores(histories), pairs(histories) if excludes else None)
        slow = top_k(scores, k)[1].numpy()
        assert (model.rule.lists(queries, k, excludes)[1] == slow).all()
    fast = rank(model, loaders.test).list_table()
    del model.list_queries
    pd.testing.assert_frame_equal(fast, rank(model, loaders.test).list_table())


def test_a_general_model_gives_new_users_the_trending_items():
    lists = {}
    for model in ("BPR", "Trending"):
        trainer, loaders = stage(shop_log(), model)
        lists[model], is_new = rank(trainer.model, loaders.test).items, loaders.test.queries.is_new
    assert ((lists["BPR"] == lists["Trending"]).all(axis=1) == is_new).all()
    assert is_new.any()


@pytest.mark.parametrize("model", ["EASE", "ItemKNN", "SLIMElastic"])
def test_item_to_item_models_read_the_live_history(model):
    trainer, (*_, loader) = stage(shop_log(), model)
    index = np.arange(len(loader.users))
    live = masked_scores(trainer.model, loader, index)[:, 1:]
    own = trainer.model.full_sort_predict(loader.inputs(index)).reshape(len(index), -1)[:, 1:]
    is_same = (live - own).abs().amax(1).numpy() < 1e-5
    trained_rows = loader.dataset.split.train.lengths[loader.dataset.query_users]
    assert is_same[loader.histories.lengths == trained_rows].all()
    assert 0 < is_same.sum() < len(index)
    assert live[loader.queries.is_new].unique(dim=0).shape[0] > 1


def trained(log, model, trains, **settings):
    trainer, loaders = stage(log, model, trains, **settings)
    epochs = list(train_epochs(trainer, loaders.train, loaders.valid, show_progress=False))
    return trainer, loaders, [epoch.valid for epoch in epochs]


@pytest.mark.parametrize("trains", [TRAIN, VALID])
@pytest.mark.parametrize("model", ["WPGRecPlus", "SASRec", "SASRecF", "LightGCN"])
def test_nothing_from_the_cut_on_reaches_a_weight_or_a_choice(model, trains):
    log = shop_log()
    late = log[log.timestamp >= CUTS[trains]]
    future = late.assign(item_id="other " + late.item_id, user_id=late.user_id.to_numpy()[::-1])
    crowd = late.assign(user_id="other " + late.user_id, item_id="i1")
    changed = pd.concat([log.drop(late.index[::2]), future, crowd])
    outcomes = []
    for rows in (log, changed):
        ids = sorted(set(rows.item_id))
        table = ["item_id:token\tclass:token_seq", *(f"{i}\t{i} {len(i)}" for i in ids)]
        write_dataset(rows).with_suffix(".item").write_text("\n".join(table))
        trainer, loaders, _ = trained(rows, model, trains, eval_step=0, exclude_history=False)
        counts = loaders.train.dataset.catalogue.counts.tolist()
        outcomes.append((trainer.model.state_dict(), counts, trainer.config.chosen))
    torch.testing.assert_close(outcomes[0][0], outcomes[1][0], rtol=0, atol=0)
    assert outcomes[0][1:] == outcomes[1][1:]


def test_test_rows_change_no_validation_figure():
    log = shop_log()
    late = log[log.timestamp >= CUTS[1]]
    changed = pd.concat([log, late.assign(user_id="x" + late.user_id, item_id="x" + late.item_id)])
    sampled = {"split": DATES["split"] | {"visits": 1}}
    first, second = (trained(x, "GRU4Rec", TRAIN, eval_args=sampled) for x in (log, changed))
    assert first[2] == second[2]
    assert len(first[1].valid.users) == len(set(first[1].valid.users))


def test_the_order_of_lines_and_doubled_lines_change_nothing():
    log, tables = shop_log(), []
    for rows in (log, pd.concat([log, log[:200]]).sample(frac=1, random_state=1)):
        trainer, loaders, _ = trained(rows, "GRU4Rec", VALID, eval_args={"split": {"time": 0.9}})
        tables.append(rank(trainer.model, loaders.test).list_table())
    assert tables[0].equals(tables[1])


def test_the_history_is_excluded_only_where_repeats_across_visits_are_rare(caplog):
    caplog.set_level(logging.INFO, "recbole_wpgrec")
    log = shop_log()
    once = log.sort_values("timestamp").drop_duplicates(["user_id", "item_id"])
    late_repeats = once.assign(timestamp=CUTS[1] + DAY)
    for rows, given, excludes in [
        (log, "auto", False),
        (log, True, True),
        (pd.concat([once, once, late_repeats]), "auto", True),
    ]:
        trainer, loaders = stage(rows, "OwnRecent", exclude_history=given)
        assert trainer.config["exclude_history"] is excludes
        lists = rank(trainer.model, loaders.test).items
        assert loaders.test.histories.holds(np.arange(len(lists))[:, None], lists).any() != excludes
    assert "--exclude_history=true overrules this" in caplog.text


class ListsTheUntrained(Trending):
    def __init__(self, config, dataset):
        super().__init__(config, dataset)
        self.is_new = torch.tensor([item.startswith("new") for item in dataset.item_ids])

    def full_sort_predict(self, interaction):
        return self.is_new.float().expand(len(interaction), -1)


def test_a_model_may_list_items_that_never_trained():
    log = shop_log()
    write_dataset(log).with_suffix(".item").write_text(
        "item_id:token\tbrand:token\nnew, unsold\ta\ni1\ta\ni2\tb\ni3\tb"
    )
    config = configure(ListsTheUntrained, "toy", {"eval_args": DATES, "metrics": ["Popularity"]})
    config["use_item_features"] = True
    loaders = load_data(config)
    trainer = create_trainer(config, loaders.train.dataset)
    ranking = rank(trainer.model, loaders.test)
    dataset = loaders.test.dataset
    assert dataset.item_ids[dataset.item_num : dataset.described_item_num].tolist() == [
        "new, unsold"
    ]
    assert "new, unsold" in set(ranking.list_table().item_id)
    assert loaders.test.dataset.item_num - 1 == log.item_id[log.timestamp < CUTS[0]].nunique()
    assert set(ranking.list_table().query("rank == 1").item_id.str[:3]) == {"new"}
    listed = loaders.test.dataset.item_ids[ranking.items[:, :10]]
    wanted = rows_of(loaders.test.targets, loaders.test.dataset.item_ids)
    found = [any(item in a for _, item in b) for a, b in zip(listed, wanted, strict=True)]
    expected = pd.Series(found).groupby(loaders.test.users).mean().mean()
    assert 0 < ranking.metrics()["hit@10"] == pytest.approx(expected)


@pytest.mark.parametrize("split", [DATES["split"], {"LS": "valid_and_test"}])
def test_a_sample_of_the_users_keeps_their_figures(split):
    tables = []
    for bound in ({}, {"users": 7}):
        trainer, loaders = stage(shop_log(), "GRU4Rec", eval_args={"split": split | bound})
        tables.append(rank(trainer.model, loaders.test).user_table().set_index("user_id"))
    assert len(tables[1]) == 7
    pd.testing.assert_frame_equal(tables[1], tables[0].loc[tables[1].index])


@pytest.mark.parametrize("model", ["CKE", "GRU4Rec"])
def test_other_files_and_columns_hold_nothing_of_the_future(model):
    log = shop_log()
    ids, is_late = sorted(set(log.item_id)), log.timestamp >= CUTS[1]
    rows = log.assign(shop_id=np.where(is_late, "late", "early"), tags="a " + is_late.astype(str))
    rows["rating"] = np.where(is_late, 5, np.where(log.index % 2, 1, np.nan))
    path = write_dataset(rows)
    path.write_text(path.read_text().replace("tags:float", "tags:token_seq"))
    links = ["item_id:token\tentity_id:token", *(f"{item}\te{item}" for item in ids)]
    triples = ["head_id:token\trelation_id:token\ttail_id:token", *(f"e{i}\tr\tx" for i in ids)]
    path.with_suffix(".link").write_text("\n".join(links))
    path.with_suffix(".kg").write_text("\n".join(triples))
    config = configure(model, "toy", QUICK | {"eval_args": DATES, "load_col": None})
    train_data, _, test_data = load_data(config, trains=VALID)
    dataset = train_data._dataset
    assert set(dataset.field2id_token["item_id"][1:]) == set(log.item_id[~is_late])
    assert set(dataset.field2id_token["shop_id"][1:]) == {"early"}
    assert set(dataset.field2id_token["tags"][1:]) == {"a", "False"}
    assert (dataset.inter_feat["rating"] == 1).all()
    assert rank(create_trainer(config, dataset).model, test_data).items.all()


def test_a_table_in_memory_can_train_whole():
    log = shop_log()
    config = configure("Trending", "nowhere", merge_settings("time"))
    config.log = log
    train_data, valid_data, test_data = load_data(config, trains=TEST)
    rows = rows_of(train_data.dataset.split.train, train_data.dataset.item_ids)
    assert sum(map(len, rows)) == len(log.drop_duplicates(["user_id", "item_id", "timestamp"]))
    assert not valid_data
    assert not test_data
    assert not Path("dataset").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"item_inter_num_interval": "[5,inf)"}, "item_inter_num_interval"),
        ({"rm_dup_inter": "last"}, "rm_dup_inter"),
        ({"normalize_field": ["timestamp"]}, "normalize_field"),
        ({"eval_args": {"split": {"time": "2030-01-01"}}}, "has no test rows"),
        ({"eval_args": {"split": {"time": "2001-01-01"}}}, "has no training rows"),
    ],
)
def test_what_a_cut_cannot_do_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        stage(shop_log(), "Trending", **settings)
