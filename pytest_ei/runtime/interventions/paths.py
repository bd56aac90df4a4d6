"""Path patching: an edit to the senders is seen by the receivers' inputs, and by nothing else."""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor

from pytest_ei.errors import NoSuchPartError
from pytest_ei.runtime.engine.evaluation import states_under
from pytest_ei.runtime.engine.passes import Condition, Edit
from pytest_ei.runtime.interventions.attribution import carried, gain, gain_sites, require_writer
from pytest_ei.runtime.moves import Intervention
from pytest_ei.runtime.parts import Part, Whole, written_by
from pytest_ei.runtime.setup import Setup
from pytest_ei.runtime.subjects.language_model import layer_of


class Route:
    """Turns conditions on the senders into conditions on the receivers' outputs.

    `receivers` is None for the logits.
    """

    def __init__(
        self, setup: Setup, moves: Sequence[Intervention], receivers: Setup | None, inputs: str
    ) -> None:
        self.setup, self.moves, self.receivers, self.inputs = setup, moves, receivers, inputs
        for move in moves:
            require_writer(move.part.site)
        self.last = f"blocks.{setup.subject.n_layers - 1}.hook_resid_post"
        self.entries = [self._entry(part) for part in receivers.parts] if receivers else [self.last]
        if not any(self.admits(move.part.site) for move in moves):
            raise NoSuchPartError("no sender of this edge lies before one of its receivers")

    def admits(self, site: str) -> bool:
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
            outputs = states_under(self.setup, inputs, part.site, at)
            routed = _joined(
                routed, [[Intervention.towards(part, at, each).edit()] for each in outputs]
            )
        return routed

    def _entry(self, part: Part) -> str:
        """Where the receiver reads the residual stream."""
        layer, is_head = layer_of(part.site), part.site.endswith("attn.hook_z")
        if not is_head and ("mlp" not in part.site or self.inputs != "qkv"):
            raise NoSuchPartError("an edge ends at heads, MLPs or neurons; only heads have q, k, v")
        middle = f"blocks.{layer}.hook_resid_mid"
        reads_middle = not is_head and self.setup.subject.has(middle)
        return middle if reads_middle else f"blocks.{layer}.hook_resid_pre"

    def _arriving(self, condition: Condition, entry: str) -> list[Edit]:
        def written(edit: Edit) -> Edit:
            assert edit.named is not None
            sites = [edit.site, *gain_sites(edit.site)]
            seen = self.setup.tables(self.setup.prompts, [(site, edit.named) for site in sites])
            clean = dict(zip(sites, seen, strict=True))

            subject = self.setup.subject
            scale = carried(subject, edit.site) / carried(subject, entry)

            def change(_x: Tensor, prompts: Tensor) -> Tensor:
                here = {site: x[prompts] for site, x in clean.items()}
                delta = edit.change(here[edit.site], prompts)
                return written_by(subject, edit.site, delta) * gain(edit.site, here) * scale

            return Edit(entry, edit.positions, change)

        return [written(edit) for edit in condition if _precedes(edit.site, entry)]

    def _only_into_inputs(self, arriving: Sequence[Condition], part: Part) -> list[Condition]:
        rows = zip(*(move.positions for move in self.moves), strict=True)
        touched = [tuple(sorted(set().union(*row))) for row in rows]
        narrowed: list[list[Edit]] = [[] for _ in arriving]
        for letter in self.inputs:
            whole = Whole(part.subject, part.site.replace("hook_z", f"hook_{letter}"))
            seen = states_under(self.setup, arriving, whole.site, touched)
            for edits, value in zip(narrowed, seen, strict=True):
                edits.append(Intervention.towards(whole, touched, value).edit())
        return list(narrowed)


def _joined(first: Sequence[Condition], second: Sequence[Condition]) -> list[Condition]:
    return [[*one, *other] for one, other in zip(first, second, strict=True)]


def _depth(site: str) -> float:
    within = 1 if "mlp" in site or "resid_post" in site else 0 if "resid_pre" in site else 0.5
    return layer_of(site) + within


def _precedes(site: str, entry: str) -> bool:
    return _depth(site) <= _depth(entry)
