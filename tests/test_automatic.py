import pytest
from support import write_dataset

from recbole_wpgrec import InputError, SavedModel, run
from recbole_wpgrec.host.assembly import configure, load_data
from recbole_wpgrec.host.automatic import Shape, plus_settings

SPARSE, DENSE = Shape(200_000, 20_000), Shape(200_000, 500)


def test_sparser_data_gets_more_regularisation():
    sparse, between, dense = map(plus_settings, (SPARSE, Shape(200_000, 3_000), DENSE))
    for key in ("dropout_prob", "user_dropout_prob", "embedding_decay"):
        assert sparse[key] > between[key] > dense[key]


def test_only_a_large_dense_log_gets_gated_layers():
    shapes = SPARSE, Shape(20_000, 50), DENSE
    assert [plus_settings(shape)["gated_layers"] for shape in shapes] == [0, 0, 3]


def test_a_larger_log_gets_fewer_epochs_of_larger_batches():
    small, medium, large = (plus_settings(Shape(10**n, 1_000)) for n in (4, 5, 6))
    assert small["epochs"] > medium["epochs"] > large["epochs"]
    assert small["train_batch_size"] < large["train_batch_size"]


@pytest.mark.parametrize(
    "shape", [Shape(1, 1), Shape(10, 10**6), Shape(10**9, 10), Shape(10**7, 10**5)]
)
def test_the_rules_give_valid_settings_for_any_shape(shape):
    assert configure("WPGRecPlus", "toy", plus_settings(shape))["epochs"] in range(3, 31)


def test_a_run_records_what_was_chosen_and_keeps_what_was_given(toy):
    result = run("WPGRecPlus", "toy", out="run", epochs=2, dropout_prob=0.25, show_progress=False)
    expected = plus_settings(Shape(len(toy) - 3 * 40, 60)) | {"epochs": 2, "dropout_prob": 0.25}
    expected["label_smoothing"] = 0  # it is chosen only where `auto` is asked for
    for config in (result["config"], SavedModel.load("run").config):
        assert {key: config[key] for key in expected} == expected
    assert (result["model"], result["stopped_by"], result["converged"]) == (
        "WPGRecPlus",
        "epochs",
        True,
    )


def test_a_benchmarks_name_changes_no_choice_and_auto_belongs_to_wpgrecplus(toy):
    write_dataset(toy, "beauty")
    named, other = (load_data(configure("WPGRecPlus", name, {})) for name in ("beauty", "toy"))
    assert named.train.config.chosen == other.train.config.chosen != {}
    with pytest.raises(InputError, match="dropout_prob = 'auto'"):
        configure("WPGRec", "beauty", {"dropout_prob": "auto"})
