"""What a file cannot always say for itself."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict
from yaml import YAMLError

from recbole_wpgrec.config import Settings
from recbole_wpgrec.data.filters import EXAMPLE, MissingUsers
from recbole_wpgrec.data.times import DateOrder
from recbole_wpgrec.files import parse_yaml

NO_COLUMN = "none"


def _by_column(example: str) -> BeforeValidator:
    """Take a mapping, or its YAML as a shell passes it. Columns may be numbers."""

    def validate(given: Any) -> dict[str, Any] | None:
        if given is None:
            return None
        try:
            mapping = parse_yaml(given) if isinstance(given, str) else given
        except YAMLError:
            mapping = None
        if not isinstance(mapping, dict) or any(value is None for value in mapping.values()):
            raise ValueError(f"expected a mapping, as in {example}")
        return {str(column): value for column, value in mapping.items()}

    return BeforeValidator(validate)


ColumnName = Annotated[
    str | None, BeforeValidator(lambda name: name if name is None else str(name))
]


class ReadOptions(Settings):
    """docs/data.md explains each."""

    model_config = ConfigDict(extra="forbid")

    encoding: str = "utf-8"
    quotes: bool | None = None
    user_column: ColumnName = None
    item_column: ColumnName = None
    sequence_column: ColumnName = None
    time_column: ColumnName = None
    rating_column: ColumnName = None
    title_column: ColumnName = None
    date_order: DateOrder | None = None
    timezone: str | None = None
    missing_users: MissingUsers | None = None
    val_interval: Annotated[dict[str, Any] | None, _by_column(EXAMPLE)] = None
    feature_types: Annotated[
        dict[str, str] | None, _by_column("--feature_types='{brand: category, url: ignore}'")
    ] = None

    @classmethod
    def split(cls, values: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Return the options among `values`, and the rest."""
        rest = {key: value for key, value in values.items() if key not in cls.model_fields}
        return cls.read({key: values[key] for key in values.keys() - rest}), rest
