"""A second device, simulated on the CPU under the name `meta`.

Like a GPU, it refuses to mix its tensors with the host's. It counts the times that the host would
have had to wait for it.
"""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from transformer_lens.utilities import quantization

aten, FAR = torch.ops.aten, torch.device("meta")
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
_WAITING = (aten._local_scalar_dense, aten.nonzero, aten.equal, aten.bincount, aten._unique2)


class Far(torch.Tensor):
    @staticmethod
    def __new__(cls, held):
        far = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=FAR
        )
        far.held = held
        return far

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("used outside `far_device()`")

    def tolist(self):
        return self.cpu().tolist()


class _Operations(TorchDispatchMode):
    waits = 0

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        kwargs, op = dict(kwargs or {}), function.overloadpacket
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        far = [x for x in tensors if isinstance(x, Far)]
        near = [x for x in tensors if not isinstance(x, Far) and x.dim()]
        if far and op in _INDEXING and isinstance(args[0], Far):
            self.waits += bool(near) or any(
                x is not None and x.dtype == torch.bool for x in args[1]
            )
        elif far and near and op is not aten.copy_:
            raise RuntimeError(f"{function} got tensors on two devices")
        ends_far = kwargs["device"] == FAR if kwargs.get("device") else bool(far)
        crosses = op is aten._to_copy and ends_far != bool(far) and not kwargs.get("non_blocking")
        self.waits += crosses or (bool(far) and op in _WAITING)
        if kwargs.get("device") == FAR:
            kwargs["device"] = torch.device("cpu")
        given, keys = tree_map_only(Far, lambda x: x.held, (args, kwargs))
        result = function(*given, **keys)
        if function._schema.is_mutable:
            return kwargs.get("out", args[0])
        return tree_map_only(torch.Tensor, Far, result) if ends_far else result


class _Literals(TorchFunctionMode):
    """On `meta`, torch would drop the numbers in a list."""

    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function in (torch.tensor, torch.as_tensor) and kwargs.get("device") == FAR:
            return function(*args, **kwargs | {"device": None}).to(FAR)
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            index = args[1] if isinstance(args[1], tuple) else (args[1],)
            listed = (torch.tensor(i) if isinstance(i, list | np.ndarray) else i for i in index)
            args = args[0], tuple(listed), *args[2:]
        return function(*args, **kwargs)


@contextmanager
def far_device():
    # TransformerLens takes weights on `meta` to hold no numbers.
    readable = mock.patch.object(quantization, "unreadable_weight_reason", return_value=None)
    with readable, _Literals(), _Operations() as operations:
        yield operations
