"""The recommenders that the plugin adds to RecBole. Each has a file in `properties/model/`."""

from recbole_wpgrec.host.registry import register
from recbole_wpgrec.models.bsarec import BSARec
from recbole_wpgrec.models.pctm import PCTM
from recbole_wpgrec.models.rules import (
    OwnFrequent,
    OwnRecent,
    OwnRecentTransitions,
    Transitions,
    Trending,
)
from recbole_wpgrec.models.wpgrec import WPGRec, WPGRecPlus

RULES = (Trending, OwnFrequent, OwnRecent, Transitions, OwnRecentTransitions)
MODELS = (WPGRec, WPGRecPlus, BSARec, PCTM, *RULES)

register(MODELS)
