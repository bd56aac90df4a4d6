"""Whether a label file is about this model and these features, as far as its columns say."""

from __future__ import annotations

import math
import re
from pathlib import Path

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.labelling.labelled import Labelled
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.labels.listing import Origin
from pytest_ei.spec.labels.suite import Suite
from pytest_ei.spec.models.model import Model, model_name
from pytest_ei.spec.site import Hook, Site

# A word in a model's name, and how transformers' name for its architecture starts.
_FAMILIES = {
    "gpt2": "gpt2",
    "gptoss": "gpt_oss",
    "pythia": "gpt_neox",
    "gemma": "gemma",
    "llama": "llama",
    "qwen": "qwen",
    "mistral": "mistral",
    "olmo": "olmo",
}
_NEURONPEDIA_SOURCE = re.compile(r"(\d+|e)-.+-.+")  # as 6-res-jb; e is the embeddings
# As 6, 6-res-jb, resid_6 or blocks.6.hook_z.
_LAYER = re.compile(r"(?:l|(?:layer|block|res|att|mlp)[a-z_]*[. -]?)?(\d+)(?:[.-].*)?")
_KINDS = {
    "the residual stream": re.compile(r"(?<![a-z])res(id\w*)?(?![a-z])"),
    "attention": re.compile(r"(?<![a-z])(att(n|ention)?|hook_z)(?![a-z])"),
    "an MLP": re.compile(r"mlp|transcoder"),
}
_EMBEDDINGS = ("hook_embed", Site.at(0, Hook.RESID_PRE))
_THOUSANDS = re.compile(r"[-_](\d+)k(?![a-z])")


def require_own_labels(
    origin: Origin, suite: Suite, model: Model, subject: LanguageModel, features: Labelled
) -> None:
    stated = features.coder.sae.cfg.metadata.to_dict() if features.coder else {}
    own_model, _, own_source = (stated.get("neuronpedia_id") or "").casefold().partition("/")
    if origin.model and not suite.chooses_its_model:
        names = [own_model, stated.get("model_name")]
        # A folder's name says nothing of the model in it.
        if not isinstance(model.source, Path):
            names.append(model_name(model))
        if other := _other_model(origin.model, list(filter(None, names)), suite, subject):
            raise ClaimError(
                f"{origin.file}: its `modelId` is {origin.model}, and the suite is about {other}; "
                "use that model's labels, or, if these are meant for it, add "
                f"`where: {{modelId: {origin.model}}}`"
            )
    for column, place in (("layer", origin.layer), ("component", origin.component)):
        if place and (fault := _other_features(place, own_source, subject, features)):
            raise ClaimError(
                f"{origin.file}: its `{column}` is {place}, and {fault}; "
                "use the labels that were written for them"
            )


def _short(name: str) -> str:
    """The same for Neuronpedia's llama3-8b-it and the hub's meta-llama/Meta-Llama-3-8B-Instruct."""
    name = name.casefold().rpartition("/")[2].replace("instruct", "it")
    return re.sub(r"^meta-|(?<=gpt2)-small$|-(pt|hf)$|[^a-z0-9]", "", name)


def _other_model(
    labelled: str, names: list[str], suite: Suite, subject: LanguageModel
) -> str | None:
    """The suite's model, if it is known not to be the one that was labelled."""
    wanted = _short(labelled)
    if names:
        return None if wanted in map(_short, [*names, model_name(suite.model) or ""]) else names[-1]
    architecture = subject.network.config.model_type
    if any(word in wanted and not architecture.startswith(own) for word, own in _FAMILIES.items()):
        return f"a model of type {architecture}"
    return None


def _other_features(
    place: str, own_source: str, subject: LanguageModel, features: Labelled
) -> str | None:
    """Why the place that the labels name is not that of the suite's features."""
    place = place.rpartition("/")[2]  # without the model of gpt2-small/6-res-jb
    these, site = f"the suite's {features.noun}s", Site(features.output_site)
    if _NEURONPEDIA_SOURCE.fullmatch(place):
        if own_source:
            return None if place == own_source else f"{these} are those of {own_source}"
        if features.noun == "neuron":
            return "that is a dictionary, while the suite is about neurons"
        size = _THOUSANDS.search(place)
        # Some count a thousand as 1,024.
        if size and not math.isclose(features.size, 1000 * int(size[1]), rel_tol=0.1):
            return f"{these} number {features.size:,}"
    if place.startswith(("embed", "e-")):
        return None if site in _EMBEDDINGS else f"{these} are at `{site}`"
    if (layer := _LAYER.fullmatch(place)) and _is_another_layer(int(layer[1]), site, subject):
        return f"{these} are at `{site}`"
    named = {kind for kind, pattern in _KINDS.items() if pattern.search(place)}
    own = {kind for kind, pattern in _KINDS.items() if pattern.search(site)}
    if named and own and not named & own:
        return f"{these} are in {min(own)}, at `{site}`"
    return None


def _is_another_layer(layer: int, site: Site, subject: LanguageModel) -> bool:
    if not site.is_in_a_block:
        return False
    # The stream after the last block is listed as one more layer.
    is_final = site.hook == Hook.RESID_POST and layer == site.layer + 1 == subject.n_layers
    return layer != site.layer and not is_final
