"""Path patching: an edit to the senders is seen by the receivers' inputs, and by nothing else."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.interventions.attribution import carried, gain, gain_sites, require_writer
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Part, Whole, written_by
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.site import Hook, Site

_INPUTS = {"q": Hook.QUERIES, "k": Hook.KEYS, "v": Hook.VALUES}


class Route:
    """Turns conditions on the senders into conditions on the receivers' outputs.

    `receivers` is None for the logits.
    """

    def __init__(
        self,
        setup: Setup,
        interventions: Sequence[Intervention],
        receivers: Setup | None,
        inputs: str,
    ) -> None:
        self.setup, self.interventions = setup, interventions
        self.receivers, self.inputs = receivers, inputs
        for intervention in interventions:
            require_writer(intervention.part.site)
        self.last = Site.at(setup.language_model.n_layers - 1, Hook.RESID_POST)
        self.entries = [self._entry(part) for part in receivers.parts] if receivers else [self.last]
        if not any(self.admits(intervention.part.site) for intervention in interventions):
            raise NoSuchPartError(
                "no part of this edge's sender lies before its receiver in the model, so "
                "nothing can flow along it; write the edge as `earlier -> later`"
            )

    def admits(self, site: Site) -> bool:
        """Whether a sender there lies before a receiver."""
        return any(_precedes(site, entry) for entry in self.entries)

    def __call__(self, conditions: Sequence[Condition]) -> list[Condition]:
        if self.receivers is None:
            return [self._arriving(each, self.last) for each in conditions]
        routed: list[Condition] = [() for _ in conditions]
        # In order, so that a later receiver also sees what the earlier ones now put out.
        for part in sorted(self.receivers.parts, key=lambda part: _depth(part.site)):
            arriving = [self._arriving(each, self._entry(part)) for each in conditions]
            if not any(arriving):
                continue
            inputs = _joined(routed, arriving)
            if self.inputs != "qkv":
                inputs = _joined(routed, self._only_into_inputs(inputs, part))
            at = self.receivers.places(part).edited
            outputs = self.setup.states_under(inputs, part.site, at)
            routed = _joined(
                routed, [[Intervention.towards(part, at, each).edit()] for each in outputs]
            )
        return routed

    def _entry(self, part: Part) -> Site:
        """Where the receiver reads the residual stream."""
        layer, is_head = part.site.layer, part.site.hook == Hook.HEADS
        if not is_head and (not part.site.is_of_mlp or self.inputs != "qkv"):
            raise NoSuchPartError(
                f"an edge cannot end at `{part.site}` in this way; end it at heads, MLPs or "
                "neurons, and name q, k or v only for heads"
            )
        middle = Site.at(layer, Hook.RESID_MID)
        reads_middle = not is_head and self.setup.language_model.has(middle)
        return middle if reads_middle else Site.at(layer, Hook.RESID_PRE)

    def _arriving(self, condition: Condition, entry: Site) -> list[Edit]:
        def written(edit: Edit) -> Edit:
            assert edit.named is not None
            sites = [edit.site, *gain_sites(edit.site)]
            seen = self.setup.examples.tables(
                self.setup.prompts, [(site, edit.named) for site in sites]
            )
            clean = dict(zip(sites, seen, strict=True))

            subject = self.setup.language_model
            scale = carried(subject, edit.site) / carried(subject, entry)

            def change(_x: Tensor, prompts: Tensor) -> Tensor:
                here = {site: x[prompts] for site, x in clean.items()}
                delta = edit.change(here[edit.site], prompts)
                return written_by(subject, edit.site, delta) * gain(edit.site, here) * scale

            return Edit(entry, edit.positions, change)

        return [written(edit) for edit in condition if _precedes(edit.site, entry)]

    def _only_into_inputs(self, arriving: Sequence[Condition], part: Part) -> list[Condition]:
        rows = zip(*(intervention.positions for intervention in self.interventions), strict=True)
        touched = [tuple(sorted(set().union(*row))) for row in rows]
        narrowed: list[list[Edit]] = [[] for _ in arriving]
        for letter in self.inputs:
            whole = Whole(part.subject, part.site.beside(_INPUTS[letter]))
            seen = self.setup.states_under(arriving, whole.site, touched)
            for edits, value in zip(narrowed, seen, strict=True):
                edits.append(Intervention.towards(whole, touched, value).edit())
        return list(narrowed)


def _joined(first: Sequence[Condition], second: Sequence[Condition]) -> list[Condition]:
    return [[*one, *other] for one, other in zip(first, second, strict=True)]


def _depth(site: Site) -> float:
    """Its layer, and how far through that layer it lies."""
    if site.is_of_mlp or site.hook == Hook.RESID_POST:
        return site.layer + 1
    return site.layer if site.hook == Hook.RESID_PRE else site.layer + 0.5


def _precedes(site: Site, entry: Site) -> bool:
    return _depth(site) <= _depth(entry)
