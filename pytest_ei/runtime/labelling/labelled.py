"""What a suite labels, behind one face: latents, a layer's neurons, or directions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from pytest_ei.files.paths import Paths
from pytest_ei.runtime.dictionaries.coder import Coder
from pytest_ei.runtime.dictionaries.loading import load_coder
from pytest_ei.runtime.discovery.anatomy import Anatomy
from pytest_ei.runtime.options import Options
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.labels.suite import Suite
from pytest_ei.spec.site import Site


@dataclass(frozen=True)
class Labelled:
    noun: str
    site: Site
    output_site: Site
    size: int
    values: Callable[[Tensor], Tensor]  # [rows, tokens, width] to [rows, tokens, size]
    rows: Callable[[Tensor], Tensor]  # what one unit of each adds at the output site
    coder: Coder | None = None

    @property
    def is_pointwise(self) -> bool:
        return self.coder is None or self.coder.is_pointwise

    def positive_part(self) -> Labelled:
        return replace(self, values=lambda x: self.values(x).relu())


def labelled(suite: Suite, paths: Paths, subject: LanguageModel, options: Options) -> Labelled:
    if suite.dictionary is not None:
        coder = load_coder(suite.dictionary, paths, subject, options)
        return Labelled(
            "latent", coder.site, coder.output_site, coder.size, coder.weights, coder.rows, coder
        )
    anatomy = Anatomy(subject, paths)
    if suite.neurons is not None:
        site = anatomy.neurons(suite.neurons, [0]).site
        size = subject.width(site)

        def one_hot(indices: Tensor) -> Tensor:
            return torch.nn.functional.one_hot(indices, size).float()

        return Labelled(
            "neuron", site, site, size, lambda x: x.to(torch.float32, copy=True), one_hot
        )
    assert suite.site is not None
    assert suite.directions is not None
    axes = torch.nn.functional.normalize(anatomy.vectors(suite.site, suite.directions), dim=-1)
    site = Site(suite.site)
    return Labelled(
        "direction", site, site, len(axes), lambda x: x.float() @ axes.T, axes.__getitem__
    )
