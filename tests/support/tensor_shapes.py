"""Shows how large the tensors are that some work makes."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Shapes(TorchDispatchMode):
    """Of the tensors in float32 that are made, and that are more than one number repeated."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, _types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        made = (x for x in tree_leaves(result) if isinstance(x, torch.Tensor))
        self.seen |= {x.shape for x in made if x.dtype == torch.float32 and any(x.stride())}
        return result
