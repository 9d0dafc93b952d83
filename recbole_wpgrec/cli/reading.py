"""The flags that say how to read a table."""

from argparse import ArgumentParser

_FLAGS = {
    "encoding": "default: UTF-8",
    "user_column": "a name or, without a header, a number from 1",
    "item_column": "likewise",
    "time_column": "likewise, or `none` for the order of the rows",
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


def add_filter_flags(parser: ArgumentParser) -> None:
    """For the commands that make training data of a log."""
    parser.add_argument("--core", type=int, help="keep only users and items with so many rows")
    parser.add_argument(
        "--val_interval",
        help="""keep rows by any column, as in '{Quantity: "(0,inf)", event: [view, purchase]}'""",
    )
