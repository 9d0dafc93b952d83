import pytest
from support import random_log, write_dataset

from recbole_wpgrec import InputError, SavedModel, run
from recbole_wpgrec.files import PROPERTIES, read_yaml
from recbole_wpgrec.host.assembly import configure, load_data
from recbole_wpgrec.host.automatic import Shape, plus_settings

BENCHMARKS = {
    "beauty": Shape(131_413, 12_101),
    "sports": Shape(189_543, 18_357),
    "lastfm": Shape(49_281, 3_646),
    "ml-1m": Shape(981_491, 3_416),
}


@pytest.mark.parametrize("name", BENCHMARKS)
def test_the_rules_give_each_benchmark_its_tuned_settings(name):
    tuned = read_yaml(PROPERTIES / "tuned" / f"WPGRecPlus-{name}.yaml")
    assert plus_settings(BENCHMARKS[name]) == tuned


@pytest.mark.parametrize(
    "shape", [Shape(1, 1), Shape(10, 10**6), Shape(10**9, 10), Shape(10**7, 10**5)]
)
def test_the_rules_give_valid_settings_for_any_shape(shape):
    assert configure("WPGRecPlus", "toy", plus_settings(shape))["epochs"] in range(3, 31)


def test_a_run_records_what_was_chosen_and_keeps_what_was_given(toy):
    result = run("WPGRecPlus", "toy", out="run", epochs=2, dropout_prob=0.25, show_progress=False)
    expected = plus_settings(Shape(len(toy) - 3 * 40, 60)) | {"epochs": 2, "dropout_prob": 0.25}
    for config in (result["config"], SavedModel.load("run").config):
        assert {key: config[key] for key in expected} == expected
    assert (result["model"], result["stopped_by"], result["converged"]) == (
        "WPGRecPlus",
        "epochs",
        True,
    )


def test_auto_wins_over_a_tuned_file_and_belongs_to_wpgrecplus():
    write_dataset(random_log(), "beauty")
    config = configure("WPGRecPlus", "beauty", {"embedding_size": "auto"})
    load_data(config)
    assert (config["embedding_size"], config["epochs"]) == (128, 12)
    with pytest.raises(InputError, match="dropout_prob = 'auto'"):
        configure("WPGRec", "beauty", {"dropout_prob": "auto"})
