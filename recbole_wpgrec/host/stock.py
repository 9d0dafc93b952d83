"""RecBole's own names, for the layers above: none of the experiments imports RecBole itself."""

from pathlib import Path

import recbole
import recbole.data.dataset as datasets
from recbole.config import Config as Config
from recbole.data.dataloader import TrainDataLoader as TrainDataLoader
from recbole.evaluator.register import metrics_dict as metrics_dict
from recbole.evaluator.register import smaller_metrics as smaller_metrics
from recbole.model.abstract_recommender import AbstractRecommender as AbstractRecommender
from recbole.model.general_recommender.pop import Pop as Pop
from recbole.trainer import Trainer as Trainer
from recbole.utils import ModelType

from recbole_wpgrec.files import read_yaml

STOCK_PROPERTIES = Path(recbole.__file__).parent / "properties"

# The keys that decide what is read and filtered. The window is cut later, by the batch.
DATASET_KEYS = frozenset(
    {*read_yaml(STOCK_PROPERTIES / "dataset" / "sample.yaml"), "data_path", "encoding"}
    - {"MAX_ITEM_LIST_LENGTH"}
)


def dataset_class(config: Config) -> type:
    """The one that RecBole gives the configured model."""
    by_type = {
        ModelType.SEQUENTIAL: datasets.SequentialDataset,
        ModelType.KNOWLEDGE: datasets.KnowledgeBasedDataset,
    }
    default = by_type.get(config.model_class.type, datasets.Dataset)
    return getattr(datasets, f"{config.model}Dataset", default)
