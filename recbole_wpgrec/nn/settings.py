"""WPGRec's configuration keys. Their defaults live in `properties/model/`."""

from typing import Annotated, Literal, Self

import pywt
from pydantic import Field, field_validator, model_validator

from recbole_wpgrec.config import Count, Settings, Share, Weight
from recbole_wpgrec.errors import suggestion


class WPGRecSettings(Settings):
    """WPGRec's stages and training choices; docs/running.md explains each."""

    MAX_ITEM_LIST_LENGTH: Count
    embedding_size: Annotated[int, Field(ge=2, le=4096)]
    wavelet: str
    wavelet_depth: Annotated[int, Field(ge=1, le=3)]
    boundary_tokens: Annotated[int, Field(ge=0, le=32)]
    attention_size: Annotated[int, Field(ge=1, le=4096)]
    chebyshev_order: Annotated[int, Field(ge=1, le=8)]
    graph_layers: Annotated[int, Field(ge=1, le=8)]
    gate_reg_weight: Weight

    use_wavelet: bool
    use_graph: bool
    use_gate: bool
    use_attention: bool
    use_boundary: bool

    loss_type: Literal["CE"]
    dropout_prob: Share
    user_dropout_prob: Share | None
    weight_average: Share
    prefixes_per_run: Count
    graph_folds: Annotated[int, Field(ge=2, le=1000)]
    graph_refresh_steps: Count
    softmax_precision: Literal["auto", "float32", "bfloat16"]
    decay_share: Annotated[float, Field(ge=0, le=1)]
    embedding_decay: Weight | None

    exclude_history: bool
    raw_items: bool
    attention_query: bool
    recency_bias: bool
    band_gains: bool
    whole_history: bool
    feed_forward_ratio: Annotated[int, Field(ge=0, le=16)]
    mask_history: bool
    label_smoothing: Share
    softmax_samples: Annotated[int, Field(ge=0)]
    lag_neighbours: Annotated[int, Field(ge=0, le=10_000)]

    # Models of format 1 lack these keys, and have these values.
    candidates: Annotated[int, Field(ge=2, le=10_000)] = 200
    correction_size: Annotated[int, Field(ge=1, le=1024)] = 16
    correction_count: Annotated[int, Field(ge=1, le=64)] = 1
    withheld_share: Share = 0.5
    gated_layers: Annotated[int, Field(ge=0, le=16)] = 0
    two_hops: bool = False
    use_trends: bool = False
    use_angles: bool = False
    regression_items: Annotated[int, Field(ge=0, le=16_384)] = 0
    use_time: bool = False
    use_seasons: bool = False
    use_repeats: bool = False
    use_browsing: bool = False
    use_item_features: bool = False
    hidden_id_prob: Share = 0.0
    taste_decay: Annotated[float, Field(gt=0, le=1)] = 0.93
    new_taste_weight: Annotated[float, Field(gt=0, le=1000)] = 1.0
    centre_new_items: bool = False
    eval_step: int = 1
    time_limit: float | None = None

    @property
    def has_seasons(self) -> bool:
        return self.use_seasons and self.use_time

    @property
    def has_repeats(self) -> bool:
        return self.use_repeats and self.use_time

    @property
    def has_browsing(self) -> bool:
        return self.use_browsing and self.use_time

    @model_validator(mode="after")
    def _features_replace_the_graph(self) -> Self:
        if self.use_item_features and self.use_graph:
            raise ValueError("use_item_features needs use_graph: false, as new items have no edges")
        return self

    @field_validator("wavelet")
    @classmethod
    def _is_orthogonal(cls, name: str) -> str:
        known = [*pywt.wavelist(family) for family in ("haar", "db", "sym", "coif")]
        if name not in known:
            raise ValueError(
                "not an orthogonal wavelet (haar, dbN, symN or coifN)." + suggestion(name, known)
            )
        return name
