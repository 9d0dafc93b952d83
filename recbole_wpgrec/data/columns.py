"""Telling which column of a table is which."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from recbole_wpgrec.errors import InputError, suggestion


def plain(name: object) -> str:
    """`User ID`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", str(name).lower())


@dataclass(frozen=True)
class Role:
    """A column that is looked for, by the name given or else by its usual names."""

    flag: str
    usual: tuple[str, ...]  # each a group of names; the first group that the table has decides
    given: str | None = None

    def preferring(self, name: str | None) -> Role:
        """For a table of items: the log's name for the column if it is there, and `id` at last."""
        own = () if name is None or name.isdecimal() else (plain(name),)
        return replace(self, usual=(*own, *self.usual, "id"))

    def candidates(self, names: Iterable[str]) -> list[str]:
        names = list(names)
        if self.given in names:
            return [name for name in names if name == self.given]
        groups = [plain(self.given)] if self.given else self.usual
        plains = [(name, plain(name)) for name in names]
        matches = (
            [name for name, key in plains if key in group] for group in map(str.split, groups)
        )
        return next(filter(None, matches), [])

    def find(self, names: Iterable[str], source: object) -> str | None:
        found = self.candidates(names)
        if len(found) > 1:
            raise InputError(f"{source}: the columns {found} fit equally; choose with {self.flag}")
        if self.given and not found:
            raise InputError(
                f"{source} has no column {self.given!r} ({self.flag}), but {list(names)}."
                + suggestion(self.given, names)
            )
        return found[0] if found else None

    def require(self, names: Iterable[str], source: object) -> str:
        if (found := self.find(names, source)) is None:
            raise InputError(f"{source}: choose one of the columns {list(names)} with {self.flag}")
        return found


def find_header(rows: Sequence[Sequence[str]], roles: Sequence[Role]) -> int | None:
    """The first row that names all `roles`. Columns that are given by number have no header."""
    if any((role.given or "").isdecimal() for role in roles):
        return None
    widest = 1
    for number, row in enumerate(rows):
        width = sum(bool(cell.strip()) for cell in row)
        # `book` may be an id or a title. It heads a column only in a row wider than all above.
        is_clear = len(roles) > 1 or roles[0].given or width > widest
        names = row if is_clear else [cell for cell in row if plain(cell) not in _NOUNS.split()]
        if all(role.candidates(names) for role in roles):
            return number
        widest = max(widest, width)
    return None


_NOUNS = "movie track song article book video"

USER = Role(
    "--user_column",
    (
        "userid customerid reviewerid clientid visitorid memberid accountid uid",
        "user customer reviewer client visitor member username",
        "sessionid session",
    ),
)
ITEM = Role(
    "--item_column",
    (
        "itemid movieid productid asin trackid songid articleid bookid videoid businessid iid",
        f"sku stockcode isbn parentasin item product {_NOUNS}",
        "artistid",
    ),
)
TIME = Role(
    "--time_column",
    (
        "timestamp timestamps unixreviewtime datetime ts",
        "date eventtime eventdate createdat orderdate purchasedate invoicedate",
        "time",
    ),
)
SEQUENCE = Role("--sequence_column", ("itemids items itemidlist itemseq sequence history",))
RATING = Role("--rating_column", ("rating overall", "stars"))
TITLE = Role(
    "--title_column",
    (
        "title movietitle producttitle booktitle itemtitle",
        "productname itemname prodname trackname",
        "name",
        "description productdescription itemdescription label",
    ),
)
EVENT = Role(
    "--val_interval",
    (
        "event eventtype eventname action actiontype behavior behaviour behaviortype type "
        "interactiontype transactiontype status orderstatus",
    ),
)
QUANTITY = Role("--val_interval", ("quantity qty units amount orderquantity quantityordered",))
