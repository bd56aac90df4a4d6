"""For gate 6: whether a latent is found again in dictionaries of other seeds and sizes."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, TypeGuard

from pytest_ei.errors import Unknown
from pytest_ei.gates.guard import guarded
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.targets import Target
from pytest_ei.spec.models.dictionary import Dictionary
from pytest_ei.targets.latents import Latents
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.discovery.matching import Match
    from pytest_ei.runtime.setup import Setup

_SAID = {
    "stable": "is latent {0}",
    "split": "splits into latents {0}",
    "absorbed": "is latent {main}, except where {rest} absorb it",
    "missing": "has no counterpart",
}


def has_own_latents(target: Target) -> TypeGuard[Latents]:
    return isinstance(target, Latents) and not target.span_with


def matches(study: Study) -> list[Finding]:
    others = study.claim.across.dictionaries if has_own_latents(study.claim.target) else ()
    return [
        guarded("match", f"dictionary {each}", partial(_finding, study, each)) for each in others
    ]


def in_dictionary(other: str | Dictionary, study: Study) -> Setup:
    """The set-up with the target's counterparts, all of them where it has split."""
    found = {latent for each in _matched(study, other).values() for latent in each.latents}
    if not found:
        raise Unknown("the target has no counterpart there", "claim the subspace instead")
    target = Latents(dictionary=other, latents=tuple(found), at=study.claim.target.at)
    return study.setup.using(target=target, given_items=study.setup.items)


def holder(claim: Claim) -> Target | None:
    """The subspace that the latents share with their counterparts."""
    if has_own_latents(target := claim.target) and claim.across.dictionaries:
        return target.but(span_with=claim.across.dictionaries)
    return None


def _matched(study: Study, other: str | Dictionary) -> dict[int, Match]:
    from pytest_ei.runtime.discovery.matching import match
    from pytest_ei.runtime.latents import LatentUnits

    (part,) = study.setup.parts
    assert isinstance(part, LatentUnits)
    if study.coder(other).digest == part.coder.digest:
        raise Unknown("this is the claim's own dictionary", "train one with another seed or size")
    return study.once(
        ("match", other),
        lambda: {i: match(study.setup, part.coder, i, study.coder(other)) for i in part.latents},
    )


def _finding(study: Study, other: str | Dictionary) -> Finding:
    found, own = _matched(study, other), study.coder(study.claim.target.dictionary)  # type: ignore[attr-defined]
    said = []
    for latent, each in found.items():
        names = list(map(str, each.latents))
        how = _SAID[each.kind].format(
            ", ".join(names), main="".join(names[:1]), rest=", ".join(names[1:])
        )
        said.append(f"latent {latent} {how} (firing cosine {each.firing:.2f})")
    is_stable = all(each.kind == "stable" for each in found.values())
    details = {
        "axis": "dictionary seeds" if study.coder(other).size == own.size else "dictionary sizes",
        "matches": {
            latent: {"kind": each.kind, "latents": each.latents} for latent, each in found.items()
        },
    }
    return Finding("", Status.PASS if is_stable else Status.FAIL, "; ".join(said), details=details)
