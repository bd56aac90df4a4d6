"""For gates 4 and 6: whether a coalition's clustering is real, and whether the group recurs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pytest_ei import stats
from pytest_ei.errors import Unknown
from pytest_ei.gates.guard import guarded
from pytest_ei.gates.measured import refuting_setup
from pytest_ei.runtime.inputs import splits
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.data.overlap import why_not_other
from pytest_ei.stats import resampling
from pytest_ei.stats.phrases import with_interval
from pytest_ei.stats.sketches import likeness
from pytest_ei.targets.coalition import Coalition
from pytest_ei.targets.latents import Latents
from pytest_ei.verdict import Finding, Status

if TYPE_CHECKING:
    from pytest_ei.runtime.dictionaries.coder import Coder
    from pytest_ei.runtime.setup import Setup
    from pytest_ei.stats.design import Floats

_SAME_MEMBERS, _SAME_ACTIVITY = 0.5, 0.7


@dataclass(frozen=True)
class Regrouping:
    axis: str
    setting: str
    target: Coalition
    seed: int | None = None
    corpus: Data | None = None


def clustering_is_real(study: Study, target: Coalition) -> Finding:
    from pytest_ei.runtime.discovery.grouping import clustering

    found = clustering(refuting_setup(study), target, tested=True)
    advice = "add discovery items" * (found.status is Status.UNKNOWN)
    return Finding(
        "",
        found.status,
        found.reason,
        next_step=advice,
        estimate=found.estimate,
        details={"p": found.p},
    )


def regroupings(claim: Claim) -> Iterator[Regrouping]:
    if not isinstance(target := claim.target, Coalition):
        return
    for seed in claim.across.seeds:
        yield Regrouping("seeds", f"seed {seed}", target, seed)
    for count in claim.across.clusters if target.is_clustered else ():
        yield Regrouping("clusters", f"{count} groups", target.but(k=count))
    for other in claim.across.dictionaries:
        yield Regrouping("dictionaries", f"dictionary {other}", target.but(dictionary=other))
    for number, corpus in enumerate(claim.across.corpora, 1):
        name = corpus.path.name if corpus.path else number
        yield Regrouping("corpora", f"found on corpus {name}", target, corpus=corpus)


def recurrences(study: Study) -> list[Finding]:
    return [
        guarded("match", each.setting, partial(_recurs, study, each))
        for each in regroupings(study.claim)
    ]


def regrouped(change: Regrouping, study: Study) -> Setup:
    """The set-up with the new group that is most like the target on the discovery items."""
    from pytest_ei.runtime.discovery import grouping

    def find() -> Latents:
        groups = _groups(study, change)
        here = splits.resampled_discovery(study.setup)
        own = _pattern(here, grouping.coder_of(here), _members(study))
        coder = study.coder(change.target.dictionary)
        best = max(groups, key=lambda group: likeness(own, _pattern(here, coder, group)).cosine)
        return Latents(
            dictionary=change.target.dictionary, latents=tuple(best), at=change.target.at
        )

    return study.setup.using(target=study.once(change, find), given_items=study.setup.items)


def _groups(study: Study, change: Regrouping) -> list[list[int]]:
    from pytest_ei.runtime.discovery.grouping import clustering

    source = study.variant(discovery=change.corpus) if change.corpus else study
    _ = source.setup.items  # refuses a corpus that holds the items which are tested
    return clustering(source.setup.using(fitting_seed=change.seed), change.target).groups


def _members(study: Study) -> list[int]:
    return study.setup.parts[0].latents  # type: ignore[attr-defined]


def _pattern(setup: Setup, coder: Coder, group: list[int]) -> Floats:
    from pytest_ei.runtime.discovery.grouping import activity

    total = activity(setup, coder).means[:, group].sum(axis=1)
    return total - total.mean()


def _repeats_itself(study: Study, change: Regrouping) -> bool:
    from pytest_ei.runtime.discovery.grouping import clustering, coder_of

    own = study.claim.target
    assert isinstance(own, Coalition)
    if change.axis == "clusters":
        return change.target.k == len(clustering(study.setup, own).groups)
    if change.axis == "dictionaries":
        return study.coder(change.target.dictionary).digest == coder_of(study.setup).digest
    return False


def require_other_corpus(study: Study, corpus: Data) -> None:
    own, other = splits.set_aside(study, Items.ties), study.items(corpus)
    fault = why_not_other(own, other, most_shared=0)
    if fault is None and any(other.ties_to(own)):
        fault = "it shares a text or a group with the claim's own corpus"
    if fault:
        raise Unknown(fault, "under `across`, give another corpus")


def _place(site: str) -> str:
    """One block's output is the next one's input, under another name."""
    _, layer, name = site.split(".", 2)
    return f"blocks.{int(layer) + 1}.hook_resid_pre" if name == "hook_resid_post" else site


def _overlap(study: Study, change: Regrouping, own: set[int], theirs: set[int]) -> Finding:
    from scipy.stats import hypergeom

    shared = len(own & theirs) / len(own | theirs)
    status = Status.PASS if shared >= _SAME_MEMBERS else Status.FAIL
    reason = f"the nearest group overlaps by {shared:.0%}; {_SAME_MEMBERS:.0%} is needed"
    found = Finding("", status, reason, estimate=shared, details={"axis": change.axis})
    if status is Status.FAIL or not change.target.is_clustered:
        return found
    # Two groups that each hold most of the latents overlap whatever they are.
    groups = _groups(study, change)
    pool = set[int]().union(*groups)
    p = hypergeom.sf(len(own & theirs) - 1, len(pool), len(own & pool), len(theirs))
    if p * len(groups) <= study.claim.alpha:
        return found
    return replace(
        found,
        status=Status.UNKNOWN,
        reason=f"the nearest group overlaps by {shared:.0%}, as groups of {len(own)} and "
        f"{len(theirs)} among {len(pool)} latents may by chance",
        next_step="ask for more groups, with `k` and `clusters`",
    )


def _recurs(study: Study, change: Regrouping) -> Finding:
    from pytest_ei.runtime.discovery.grouping import coder_of

    setup, own, axis = study.setup, _members(study), change.axis
    coder, other = coder_of(setup), study.coder(change.target.dictionary)
    if change.corpus:
        require_other_corpus(study, change.corpus)
    if _repeats_itself(study, change):
        raise Unknown("this is the claim's own", "under `across`, give another")
    theirs = list(regrouped(change, study).target.latents)  # type: ignore[attr-defined]
    if axis != "dictionaries":
        return _overlap(study, change, set(own), set(theirs))
    axis = (
        "layers"
        if _place(other.site) != _place(coder.site)
        else "dictionary seeds"
        if other.size == coder.size
        else "dictionary sizes"
    )
    setup.design.require_enough()
    patterns = np.stack([_pattern(setup, coder, own), _pattern(setup, other, theirs)])
    if not patterns.any(axis=1).all():
        raise Unknown("one of the two groups is silent on these items", "add items")
    together = resampling.correlation(patterns[:1], patterns[1:], setup.design)
    levels = stats.Levels(study.claim.alpha, len(list(regroupings(study.claim))))
    reason = (
        f"the nearest group's activity correlates {with_interval(together, levels)}; "
        f"{_SAME_ACTIVITY:g} is needed"
    )
    return Finding(
        "",
        stats.exceeds(together, _SAME_ACTIVITY, levels),
        reason,
        estimate=together.value,
        interval=together.interval(levels.alpha),
        details={"axis": axis},
    )
