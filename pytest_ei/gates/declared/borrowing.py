"""Whether a claim takes its label from elsewhere, and whether its signature is true to that."""

from __future__ import annotations

import json
from collections.abc import Iterator

from pytest_ei.frozen import suggest
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.signature import Source, SourceSignature
from pytest_ei.spec.claims.taxonomy import Taxonomy, plain, shipped
from pytest_ei.verdict import Finding, Status, missing
from pytest_ei.wording.terms import value_laden_terms

# Shorter names of factors, such as sati, are also words and abbreviations of other fields.
_DISTINCTIVE_LENGTH = 5


def tradition_term(text: str | None) -> str | None:
    """A factor of a shipped taxonomy, by the tradition's own name for it."""
    words = f" {plain(text or '')} "
    names = (plain(name) for taxonomy in shipped().values() for name in taxonomy.factors)
    return next((n for n in names if len(n) >= _DISTINCTIVE_LENGTH and f" {n} " in words), None)


def loaded_term(text: str | None, claim: Claim) -> str | None:
    """A value word that the claim does not waive, or a tradition's term, which it cannot."""
    return next(iter(value_laden_terms(text, dict(claim.waive))), None) or tradition_term(text)


def or_waive(advice: str, claim: Claim) -> str:
    """The advice, and the line that would waive each value word that stops the claim, if any."""
    texts = [claim.claim, claim.role, *(claim.signature.texts if claim.signature else ())]
    waivers = dict(claim.waive)
    for text in texts:
        waivers |= dict.fromkeys(value_laden_terms(text, waivers), "WHY YOU NEED THE WORD")
    if len(waivers) == len(claim.waive):
        return advice
    pairs = (f"{word}: {json.dumps(why, ensure_ascii=False)}" for word, why in waivers.items())
    return f"{advice}; or write `waive: {{{', '.join(pairs)}}}`"


def borrowed_label(claim: Claim) -> str | None:
    source = claim.source or Source()
    declared = source.label or ((source.taxonomy or source.signature) and claim.role)
    return declared or loaded_term(claim.claim, claim) or loaded_term(claim.role, claim)


def against_taxonomy(label: str, signature: SourceSignature, taxonomy: Taxonomy) -> list[Finding]:
    if len(found := taxonomy.find(label)) != 1:
        return [_not_listed(label, taxonomy)]
    faults = [*_relations(found[0], signature, taxonomy), *_role(found[0], signature, taxonomy)]
    return faults or [Finding("taxonomy", Status.PASS, f"agrees with {taxonomy.title}")]


def _not_listed(name: str, taxonomy: Taxonomy) -> Finding:
    names = [each for key, factor in taxonomy.factors.items() for each in (key, *factor.also)]
    return missing("taxonomy", f"`{name}` is not a factor of the taxonomy", suggest(name, names))


def _contradiction(reason: str) -> Finding:
    return Finding(
        "taxonomy", Status.FAIL, f"in the taxonomy, {reason}", next_step="mend the signature"
    )


def _relations(factor: str, signature: SourceSignature, taxonomy: Taxonomy) -> Iterator[Finding]:
    for name in (*(signature.associates or ()), *(signature.exclusions or ())):
        if not taxonomy.find(name):
            yield _not_listed(name, taxonomy)
    for other in (each for name in signature.associates or () for each in taxonomy.find(name)):
        if taxonomy.excludes(factor, other):
            yield _contradiction(f"{factor} never arises with {other}")
    for other in (each for name in signature.exclusions or () for each in taxonomy.find(name)):
        if other == factor or taxonomy.implies(factor, other) or taxonomy.implies(other, factor):
            yield _contradiction(f"{factor} does arise with {other}")
        elif not taxonomy.excludes(factor, other):
            reason = f"the taxonomy does not say that {factor} excludes {other}"
            yield missing("taxonomy", reason, "remove it from `exclusions`")


def _role(factor: str, signature: SourceSignature, taxonomy: Taxonomy) -> Iterator[Finding]:
    if (listed := taxonomy.factors[factor].normative_role) is None:
        return
    roles = {
        plain(each.normative_role) for each in taxonomy.factors.values() if each.normative_role
    }
    written = plain(signature.normative_role or "")
    if written != plain(listed):
        reason = f"the normative role of {factor} is `{listed}`"
        is_another = written in roles
        yield (
            _contradiction(reason) if is_another else missing("taxonomy", reason, "write just that")
        )
