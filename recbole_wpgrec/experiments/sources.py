"""The code of a user's model: its classes, and whatever of the user's own they refer to."""

import dis
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, ModuleType

_PLAIN = (str, bytes, int, float, type(None))
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]


def own_classes(model_class: type) -> list[type]:
    """The class and its ancestors, without RecBole's, torch's and ours."""
    return [
        ancestor
        for ancestor in model_class.__mro__
        if _package(ancestor.__module__) not in ("recbole", "recbole_wpgrec", "torch", "builtins")
    ]


def source_of(thing: type | FunctionType) -> str | None:
    """There is none for what was typed into an interpreter."""
    try:
        return inspect.getsource(thing)
    except OSError, TypeError:
        return None


def own_code(model_class: type) -> list[str]:
    """Texts that change when the model does, but not when the rest of its files do."""
    classes = own_classes(model_class)
    return list(_Walk({_package(cls.__module__) for cls in classes}).texts(classes))


class _Walk:
    """Follows names from function to function. It stops at installed libraries."""

    def __init__(self, packages: set[str]) -> None:
        self.packages = packages  # the model's own, even where they are installed
        self.seen: dict[int, object] = {}

    def texts(self, things: list) -> Iterator[str]:
        for thing in things:
            if isinstance(thing, _PLAIN):
                yield repr(thing)
            elif id(thing) not in self.seen:
                self.seen[id(thing)] = thing  # held, so that no other object takes its id
                yield from self.texts(self._parts(thing))

    def _parts(self, thing: object) -> list:
        match thing:
            case list() | tuple():
                return list(thing)
            case dict() | frozendict():
                return list(thing.items())
            case set() | frozenset():
                return sorted((x for x in thing if isinstance(x, _PLAIN)), key=repr)
            case property():
                return [thing.fget]
            case staticmethod() | classmethod():
                return [thing.__func__]
            case cached_property():
                return [thing.func]
            case partial():
                return [thing.func, thing.args, thing.keywords]
            case type() | FunctionType() if not self._is_own(thing.__module__):
                return [thing.__name__]
            case type():
                members = [(k, v) for k, v in vars(thing).items() if _is_written(k, v)]
                return [thing.__name__, *thing.__bases__, *members]
            case FunctionType():
                return self._function_parts(thing)
        attributes = getattr(thing, "__dict__", {})
        if self._is_own(type(thing).__module__):
            return [type(thing), *attributes.items()]
        return [attributes.get("__wrapped__")]  # a library's decorator, such as a cache

    def _function_parts(self, function: FunctionType) -> list:
        codes = list(_nested(function.__code__))
        names = sorted({*code.co_names for code in codes})
        parts: list = [source_of(function) or [(c.co_code, c.co_consts, c.co_names) for c in codes]]
        parts += [function.__defaults__, getattr(function, "__wrapped__", None)]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # a variable without a value yet
                parts.append(cell.cell_contents)
        spaces = [function.__globals__]
        for space in spaces:  # `layers.Gate` leads through a module
            for value in (_imported(space[name]) for name in names if name in space):
                if not isinstance(value, ModuleType):
                    parts.append(value)
                elif self._is_own(value.__name__) and all(vars(value) is not s for s in spaces):
                    spaces.append(vars(value))
        steps = (*dis.get_instructions(code) for code in codes)
        return parts + [self._file(step.argval) for step in steps if step.opname == "IMPORT_NAME"]

    def _file(self, module: str) -> bytes | None:
        """A module that is imported inside a function counts as a whole."""
        with suppress(ImportError, ValueError, OSError):
            if (spec := find_spec(module)) and spec.origin and self._is_own(module, spec.origin):
                return Path(spec.origin).read_bytes()
        return None

    def _is_own(self, module: str, file: str | None = None) -> bool:
        if _package(module) in self.packages:
            return True
        file = file or getattr(sys.modules.get(module), "__file__", None)
        if not file or _package(module) in ("recbole", "recbole_wpgrec", "torch"):
            return False
        return not any(map(Path(file).is_relative_to, _INSTALLED))


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _imported(value: object) -> object:
    """What a lazy import stands for. One that fails is of a library that the model does without."""
    with suppress(ImportError):
        return value.resolve() if isinstance(value, LazyImportType) else value
    return None


def _is_written(name: str, value: object) -> bool:
    """Python adds members of its own to a class, such as `__module__` and `__annotate_func__`."""
    is_method = isinstance(value, FunctionType) and not name.startswith("__annotate")
    return is_method or not name.startswith("__")


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)
