"""The recommenders that the plugin adds to RecBole. Each has a file in `properties/model/`."""

from recbole_wpgrec.host.registry import register
from recbole_wpgrec.models.bsarec import BSARec
from recbole_wpgrec.models.trainer import WPGRecTrainer
from recbole_wpgrec.models.wpgrec import WPGRec, WPGRecPlus

MODELS = (WPGRec, WPGRecPlus, BSARec)

register(MODELS, trainers={WPGRec: WPGRecTrainer})
