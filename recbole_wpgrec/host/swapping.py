"""Changing an instance for a while. Its class, its checkpoints and its copies stay as they were."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def swapped(instance: object, name: str, value: object) -> Iterator[None]:
    attributes = vars(instance)
    own = {name: attributes[name]} if name in attributes else {}
    attributes[name] = value
    try:
        yield
    finally:
        del attributes[name]
        attributes.update(own)
