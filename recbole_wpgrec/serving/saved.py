"""The saved model: one safetensors file that opens without pickle and without the dataset."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from recbole_wpgrec.data.histories import Histories
from recbole_wpgrec.errors import InputError
from recbole_wpgrec.files import atomic
from recbole_wpgrec.nn.chebyshev import GraphTables
from recbole_wpgrec.nn.lags import LagGraphs
from recbole_wpgrec.nn.network import WPGRecNetwork
from recbole_wpgrec.nn.scoring import Scorer
from recbole_wpgrec.nn.settings import WPGRecSettings

FORMAT_VERSION = 1
MODEL_FILE = "model.safetensors"


@dataclass(frozen=True)
class SavedModel:
    """`user_ids[n]` and `item_ids[n]` are the ids of number n; number 0 is padding."""

    model: str
    config: dict[str, Any]
    user_ids: list[str]
    item_ids: list[str]
    tensors: dict[str, Tensor]
    held_out: dict[str, dict[str, float]] = field(default_factory=dict)  # from `fit`

    def save(self, folder: Path) -> None:
        # The ids are a tensor, as safetensors limits the size of its header.
        ids = bytearray(json.dumps([self.user_ids, self.item_ids]).encode())
        tensors = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.tensors.items()
        } | {"ids": torch.frombuffer(ids, dtype=torch.uint8)}
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "model": self.model,
            "config": json.dumps(self.config, default=str),
            "held_out": json.dumps(self.held_out),
        }
        with atomic(folder / MODEL_FILE) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode  # safetensors would let only the owner read the file
            try:
                save_file(tensors, scratch, metadata)
            except SafetensorError as error:
                raise OSError(f"{folder / MODEL_FILE}: {error}") from None
            scratch.chmod(mode)

    @classmethod
    def load(cls, folder: str | Path) -> "SavedModel":
        path = Path(folder, MODEL_FILE)
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                version = int(metadata["format_version"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if version <= FORMAT_VERSION:
                user_ids, item_ids = json.loads(tensors.pop("ids").numpy().tobytes())
                config, held_out = (json.loads(metadata[key]) for key in ("config", "held_out"))
                return cls(metadata["model"], config, user_ids, item_ids, tensors, held_out)
        except FileNotFoundError:
            raise InputError(f"{path} does not exist") from None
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
        return Histories(**{name: part.numpy() for name, part in self.group("histories").items()})

    def scorer(self) -> Scorer:
        """Rebuild a WPGRec or WPGRecPlus."""
        if not (weights := self.group("network")):
            raise InputError(f"A saved {self.model} cannot recommend; WPGRec and WPGRecPlus can")
        network = WPGRecNetwork(WPGRecSettings.read(self.config), len(self.item_ids))
        network.load_state_dict(weights)
        tables, lags = self.group("graph"), self.group("lags")
        graph = GraphTables.from_tensors(tables) if tables else None
        return Scorer(network, graph, LagGraphs(**lags) if lags else None)
