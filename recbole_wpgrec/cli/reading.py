"""The flags that say how to read a table."""

from argparse import ArgumentParser

_FLAGS = {
    "encoding": "default: UTF-8",
    "user_column": "a name or, without a header, a number from 1",
    "item_column": "likewise",
    "sequence_column": "likewise, for a column that lists all of a user's items",
    "time_column": "likewise, or DATE,TIME for two columns, or `none` for the order of the rows",
    "rating_column": "likewise; only prepare reads ratings",
    "title_column": "likewise, in --titles",
    "date_order": "dmy, mdy or ymd, where the dates leave it open",
    "missing_users": "skip or keep the rows whose user is empty, or spelled like NULL",
    "timezone": "of times that name none, such as Europe/Paris",
}


def add_reading_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading tables")
    for flag, meaning in _FLAGS.items():
        group.add_argument(f"--{flag}", help=meaning)
    group.add_argument(
        "--quotes", type=_truth, metavar="true|false", help="false if a quote is part of the text"
    )


def _truth(text: str) -> bool | str:
    """Any other text is refused where the options are read."""
    return {"true": True, "false": False}.get(text.lower(), text)


def add_item_flags(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("item features")
    group.add_argument("--item_features", metavar="FILE", help="a table with a row for each item")
    group.add_argument(
        "--feature_types",
        help="what its columns hold, as in '{brand: category, url: ignore}': category, "
        "categories, text, number, vector, id or ignore",
    )


def add_filter_flags(parser: ArgumentParser) -> None:
    """For the commands that make training data of a log."""
    parser.add_argument("--core", type=int, help="keep only users and items with so many rows")
    add_interval_flag(parser)


def add_interval_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--val_interval",
        help="""keep rows by any column, as in '{Quantity: "(0,inf)", event: [view, purchase]}'""",
    )
