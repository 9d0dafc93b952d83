"""A device that computes on the CPU, and is as strict as a GPU about where tensors are.

It refuses to mix its tensors with the CPU's, or to hand them to NumPy, and counts what is slow on
a GPU. `install` changes torch for good, so it belongs in a process of its own.
"""

import warnings
from collections import Counter

import torch
from torch.optim.optimizer import _foreach_supported_types
from torch.utils import _foreach_utils, backend_registration

launches = Counter()  # operators that compute on the device. On a GPU each is a kernel, or a few
transfers = Counter()  # copies from or to the host
waits = Counter()  # operators at which the host waits until the device has caught up
faults = Counter()  # operators that failed. After a bad index, a GPU refuses all further work

_FREE = ("empty", "new_empty", "_unsafe_view", "_has_compatible")  # how their names begin
_COPIES = {"copy_", "_copy_from", "_to_copy"}
_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_"}
_READ_BY_HOST = {"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique2"}
_libraries = []  # torch drops a library's kernels along with it


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        strides = held.stride() if held.layout == torch.strided else None
        with torch.inference_mode(held.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls, held.shape, strides, dtype=held.dtype, device="standin:0"
            )
        tensor.held = held
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _compute(operator, *args, **kwargs or {})

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a tensor on the device to numpy")
        return self.detach().cpu().numpy()

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"OnDevice({self.held})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    # With these two, `Module.to` keeps each parameter's identity, as it does for a GPU.
    def __tensor_flatten__(self):
        return ["held"], None

    @staticmethod
    def __tensor_unflatten__(inner, *_):
        return OnDevice(inner["held"])


def _compute(operator, *args, **kwargs):
    name, tensors = operator.overloadpacket.__name__, []
    _map(tensors.append, [args, kwargs])
    to_host = kwargs.get("device") is not None and kwargs["device"].type == "cpu"
    _require_one_device(name, args, tensors)
    is_transfer = name in _COPIES and (to_host or any(tensor.is_cpu for tensor in tensors))
    if is_transfer:
        transfers[name] += 1
    elif not (
        operator.is_view or torch.Tag.inplace_view in operator.tags or name.startswith(_FREE)
    ):
        launches[name] += 1
    if _makes_host_wait(name, args, kwargs, is_transfer):
        waits[name] += 1

    if name == "_copy_from":
        operator, args = torch.ops.aten.copy_.default, (args[1], args[0])
    elif name == "_conj":  # it only sets a flag, which operators called from here pass over
        operator = torch.ops.aten.conj_physical.default
    if "device" in kwargs:
        kwargs["device"] = torch.device("cpu")
    plain, named = _map(_held, [args, kwargs])
    try:
        result = operator(*plain, **named)
    except IndexError, RuntimeError:
        faults[name] += 1
        raise
    if to_host:
        return result
    if not operator._schema.is_mutable:
        return _map(OnDevice, result)
    given = {id(_held(tensor)): tensor for tensor in tensors}
    return _map(lambda held: _changed(given[id(held)]), result)


def _map(function, value):
    if isinstance(value, list | tuple):
        return type(value)([_map(function, part) for part in value])
    if isinstance(value, dict):
        return {key: _map(function, part) for key, part in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def _held(tensor):
    return getattr(tensor, "held", tensor)


def _changed(tensor):
    """An operator that works in place may also have changed the shape."""
    held = _held(tensor)
    if (tensor.shape, tensor.stride()) != (held.shape, held.stride()):
        tensor.data = OnDevice(held)
    return tensor


def _require_one_device(name, args, tensors):
    """A GPU takes from the host only copies, single numbers, and the indices in `x[indices]`."""
    on_host = [tensor for tensor in tensors if tensor.is_cpu and tensor.dim()]
    if name in _INDEXING:
        indices = [] if args[0].is_cpu else args[1]
        on_host = [tensor for tensor in on_host if not any(tensor is i for i in indices)]
    elif name.endswith("_") and isinstance(args[0], torch.Tensor) and args[0].is_cpu:
        on_host.append(args[0])
    if on_host and name not in _COPIES:
        raise RuntimeError(f"{name}: expected all tensors to be on the same device")


def _makes_host_wait(name, args, kwargs, is_transfer):
    if name in _COPIES:
        non_blocking = kwargs.get("non_blocking") or (len(args) > 2 and args[2])
        return is_transfer and not non_blocking
    if name in _INDEXING:
        return any(i is not None and (i.is_cpu or i.dtype == torch.bool) for i in args[1])
    return name in _READ_BY_HOST or (name == "repeat_interleave" and "output_size" not in kwargs)


def _gru(input, state, weights, *options):
    """A GPU has one call for this, in cuDNN. The copies here stand for it and its gradient."""
    before = waits.copy()
    results = torch.gru(input.cpu(), state.cpu(), [weight.cpu() for weight in weights], *options)
    waits.subtract(waits - before)
    return tuple(result.to(input.device, non_blocking=True) for result in results)


class _Backend(backend_registration._DummyBackendModule):
    """Random numbers are drawn by the CPU's generator."""

    def get_rng_state(self, device):
        return torch.get_rng_state()

    def set_rng_state(self, state, device):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


def install():
    """Register the device, and return it."""
    backend_registration._setup_privateuseone_for_python_backend("standin", _Backend())
    _libraries.extend([torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")])
    everything, aten = _libraries
    everything.fallback(_compute, "PrivateUse1")
    with warnings.catch_warnings(action="ignore"):  # that a kernel is replaced
        aten.impl("gru.input", _gru, "AutogradPrivateUse1")
    _foreach_utils._foreach_supported_types.append(OnDevice)
    _foreach_supported_types.append(OnDevice)
    return torch.device("standin", 0)
