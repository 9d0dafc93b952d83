"""What each configuration key may hold. The defaults live in `properties/`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from recbole_wpgrec.errors import InputError

Count = Annotated[int, Field(ge=1)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]


class Settings(BaseModel):
    """A validated group of configuration keys."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @classmethod
    def read(cls, values: Mapping[str, Any], source: object = None) -> Self:
        """Validate this group's keys in `values`; an error names each bad key, and `source`."""
        return validated(cls, values, source)


def validated[Group: BaseModel](
    group: type[Group], values: Mapping[str, Any], source: object = None
) -> Group:
    try:
        return group.model_validate(dict(values))
    except ValidationError as error:
        problems = "; ".join(_describe(problem) for problem in error.errors())
        raise InputError(f"{source}: {problems}" if source else problems) from None


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] in ("missing", "extra_forbidden"):
        return f"{key} is missing" if problem["type"] == "missing" else f"unknown key {key}"
    return f"{key} = {problem['input']!r}: {message}" if key else message


class RunSettings(Settings):
    """The keys that steer the training and evaluation of any model."""

    seed: Seed
    epochs: Count
    train_batch_size: Count
    eval_batch_size: Count
    learner: Annotated[str, Field(pattern="(?i)^(adam|adamw|sgd|adagrad|rmsprop|sparse_adam)$")]
    learning_rate: Positive
    weight_decay: Weight
    clip_grad_norm: dict[str, float] | None
    eval_step: Annotated[int, Field(ge=0)]
    stopping_step: Count
    time_limit: Positive | None
    MAX_ITEM_LIST_LENGTH: Annotated[int, Field(ge=1, le=2000)]
    metrics: Annotated[list[str], Field(min_length=1)]
    topk: Annotated[list[Count], Field(min_length=1)]
    valid_metric: str
    metric_decimal_place: Count | None
    eval_args: dict[str, Any]
    exclude_history: bool
    evaluate_test: bool
    refit: bool
    fast_training: bool
    softmax_precision: Literal["auto", "float32", "bfloat16"]
    use_item_features: bool
    show_progress: bool
    state: Annotated[str, Field(pattern="(?i)^(debug|info|warning|error|critical)$")]
    log_tensorboard: bool
    use_gpu: bool
    data_path: str
    load_col: dict[str, list[str] | Literal["*"]] | None
    rm_dup_inter: Literal["first", "last"] | None


class BSARecSettings(Settings):
    """BSARec's hyperparameters, under the names that RecBole's SASRec uses where it has them."""

    hidden_size: Count
    inner_size: Count
    n_layers: Count
    n_heads: Count
    alpha: Annotated[float, Field(ge=0, le=1)]
    c: Count
    hidden_dropout_prob: Share
    attn_dropout_prob: Share
    loss_type: Literal["CE"]

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.hidden_size % self.n_heads:
            raise ValueError("hidden_size must be a multiple of n_heads")
        return self
