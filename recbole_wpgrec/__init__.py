"""WPGRec for RecBole. Importing this package registers its models, metrics and datasets."""

from recbole_wpgrec import host

host.install()  # RecBole does not import without it

from recbole_wpgrec.data.prepare import prepare  # noqa: E402
from recbole_wpgrec.errors import InputError  # noqa: E402
from recbole_wpgrec.experiments.run import run  # noqa: E402
from recbole_wpgrec.storage import SavedModel  # noqa: E402

__all__ = ["InputError", "SavedModel", "prepare", "run"]
