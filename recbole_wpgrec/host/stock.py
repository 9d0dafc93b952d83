"""RecBole's own names that the experiments need, so that none of them imports RecBole."""

from recbole.config import Config as Config
from recbole.data.dataloader import TrainDataLoader as TrainDataLoader
from recbole.evaluator.register import metrics_dict as metrics_dict
from recbole.evaluator.register import smaller_metrics as smaller_metrics
from recbole.model.abstract_recommender import AbstractRecommender as AbstractRecommender
from recbole.model.general_recommender.pop import Pop as Pop
from recbole.trainer import Trainer as Trainer
from recbole.utils import ModelType as ModelType
