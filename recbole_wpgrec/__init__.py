"""WPGRec for RecBole. Its models, metrics and datasets are registered once RecBole is imported."""

from importlib import import_module

import lazy_loader
import wrapt

# The public names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

wrapt.register_post_import_hook(lambda _: import_module("recbole_wpgrec.models"), "recbole")
