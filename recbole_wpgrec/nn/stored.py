"""The names and the order that the network's weights have in stored models and checkpoints."""

from torch import Tensor, nn

# Each weight's name, or its beginning, and the name that it has in models of format 1.
_STORED = {
    "embeddings.weight": "embeddings",
    "boundary.weight": "boundary",
    "fusion.weight": "fusion",
    "attention.": "attention.",
    "propagation.theta": "chebyshev.theta",
    "gate.": "gate.",
    "fusion.user_norm.": "user_norm.",
    "fusion.item_norm.": "item_norm.",
    "recency.": "recency.",
    "enrichment.band_gains.": "band_gains.",
    "enrichment.whole_history.": "history_gains.",
    "fusion.head.": "feed_forward.",
    "correction.": "correction.",
}


def rename_stored_weights(_: nn.Module, state: dict[str, Tensor], prefix: str, *__: object) -> None:
    """A hook for `load_state_dict`, which gives the weights of format 1 their present names."""
    if f"{prefix}embeddings" in state:
        for key in list(state):
            for name, stored in _STORED.items():
                if key.startswith(prefix + stored):
                    state[prefix + name + key.removeprefix(prefix + stored)] = state.pop(key)


def stored_rank(name: str) -> int:
    """A checkpoint knows the optimiser's state by position alone, so this order must not change."""
    return next((n for n, start in enumerate(_STORED) if name.startswith(start)), len(_STORED))
