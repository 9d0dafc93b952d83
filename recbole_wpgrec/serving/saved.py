"""The saved model: one safetensors file that opens without pickle and without the dataset."""

import json
import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import replacing
from recbole_wpgrec.folders import MODEL_FILE
from recbole_wpgrec.nn.builder import build_network
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.content import Content, features_of
from recbole_wpgrec.nn.evidence import Evidence
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.nn.settings import WPGRecSettings

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2

_STOCK_NAMES = ("WPGRec", "WPGRecPlus")
_STOCK_CLASSES = [f"recbole_wpgrec.models.wpgrec:{name}" for name in _STOCK_NAMES]
_JSON_FIELDS = ("config", "held_out", "model_class", "new_items", "verdict")  # format 1 has two


@dataclass(frozen=True)
class SavedModel:
    """`user_ids[n]` and `item_ids[n]` are the ids of number n; number 0 is padding."""

    model: str
    config: dict[str, Any]
    user_ids: list[str]
    item_ids: list[str]
    tensors: dict[str, Tensor]
    held_out: dict[str, dict[str, float]] = field(default_factory=dict)  # from `fit`
    model_class: str | None = None  # as module:Class. It is only ever compared, never imported
    new_items: int = 0  # so many of the last `item_ids` did not train, and have only features
    verdict: dict[str, Any] = field(default_factory=dict)  # from `fit`

    def save(self, folder: Path) -> None:
        # The ids are a tensor, as safetensors limits the size of its header.
        ids = bytearray(json.dumps([self.user_ids, self.item_ids]).encode())
        tensors, storages = {"ids": torch.frombuffer(ids, dtype=torch.uint8)}, set()
        for name, tensor in self.tensors.items():
            tensor = tensor.detach().cpu().contiguous()
            storage = tensor.untyped_storage().data_ptr()  # safetensors refuses a shared one
            tensors[name] = tensor.clone() if storage in storages else tensor
            storages.add(storage)
        metadata = {name: json.dumps(getattr(self, name), default=str) for name in _JSON_FIELDS}
        metadata |= {"format_version": str(FORMAT_VERSION), "model": self.model}
        with replacing(folder / MODEL_FILE) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # safetensors would let only the owner read the file
            try:
                save_file(tensors, scratch, metadata)
            except SafetensorError as error:
                raise OSError(f"{folder / MODEL_FILE}: {error}") from None
            scratch.chmod(mode)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        path = Path(folder, MODEL_FILE)
        try:
            path.open("rb").close()  # safetensors calls every file that it cannot open missing
        except OSError as error:
            cause = "does not exist" if isinstance(error, FileNotFoundError) else "cannot be read"
            raise InputError(f"{path} {cause} ({error.strerror})") from None
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                version = int(metadata["format_version"])
                # Copies, or the tensors would change with the file that they are mapped from.
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            if version <= FORMAT_VERSION:
                user_ids, item_ids = json.loads(tensors.pop("ids").numpy().tobytes())
                fields = {key: json.loads(metadata[key]) for key in metadata.keys() & _JSON_FIELDS}
                config = fields.pop("config")
                return cls(metadata["model"], config, user_ids, item_ids, tensors, **fields)
        except (OSError, SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"{path} is truncated or not a saved model ({error})") from None
        raise InputError(
            f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: "
            "upgrade recbole-wpgrec"
        )

    def group(self, name: str) -> dict[str, Tensor]:
        """The tensors called `name.*`, without that prefix."""
        prefix = f"{name}."
        return {k.removeprefix(prefix): v for k, v in self.tensors.items() if k.startswith(prefix)}

    def histories(self) -> Histories:
        """What the model knows of each user."""
        parts: dict[str, Any] = {k: v.numpy() for k, v in self.group("histories").items()}
        return Histories(**parts)

    def content(self) -> Content | None:
        """The items' features, if the model reads any."""
        tensors = self.group("content")
        return Content.from_tensors(tensors) if tensors else None

    def with_content(self, content: Content, new_ids: list[str]) -> Self:
        """The same weights, with other features, which also describe the items `new_ids`."""
        tensors = {f"content.{name}": tensor for name, tensor in content.tensors().items()}
        return replace(
            self,
            item_ids=self.item_ids + new_ids,
            new_items=self.new_items + len(new_ids),
            tensors=self.tensors | tensors,
        )

    def scorer(self, model_class: Any = None) -> Scorer:
        """Rebuild a WPGRec or a WPGRecPlus or, given its class, a subclass."""
        if not (weights := self.group("network")):
            raise InputError(f"A saved {self.model} cannot recommend; WPGRec and WPGRecPlus can")
        self._require_class(model_class)
        settings = getattr(model_class, "settings_class", WPGRecSettings).read(self.config)
        build = getattr(model_class, "build_network", build_network)
        with torch.random.fork_rng(devices=[]):  # the caller's random numbers stay as they were
            network = build(settings, len(self.item_ids) - self.new_items)
            if content := self.content():
                content.add_to(network)
        network.load_state_dict(weights)
        tables, features = self.group("graph"), features_of(network)
        return Scorer(
            network,
            GraphTables.from_tensors(tables) if tables else None,
            Evidence.from_tensors(settings, self.tensors, features) if network.correction else None,
        )

    def _require_class(self, given: Any) -> None:
        if given is not None:
            if not hasattr(given, "build_network") or given.__name__ != self.model:
                name = getattr(given, "__name__", repr(given))
                raise InputError(f"This model's class is {self.model}, not {name}")
            if class_path(given) not in _STOCK_CLASSES:
                return
        if self.model_class not in (None, *_STOCK_CLASSES):
            raise InputError(
                f"This model's class is {self.model_class}, which a file may not import. Supply "
                f"it, with --model={self.model_class} or Recommender.load(..., model={self.model})"
            )
        if self.model not in _STOCK_NAMES:
            logger.warning(
                "This %s was saved in format 1, which records no stages, and is loaded with the "
                "stock ones. If it replaced any, supply its class", self.model,
            )  # fmt: skip


def class_path(model_class: type) -> str:
    return f"{model_class.__module__}:{model_class.__name__}"
