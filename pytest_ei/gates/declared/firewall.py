"""Gate 7: no moral or experiential meaning is carried over to the model."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_ei.gates.declared.borrowing import borrowed_label, loaded_term, or_waive
from pytest_ei.gates.guard import RESTATE
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.taxonomy import plain, shipped
from pytest_ei.verdict import Finding, Status, missing
from pytest_ei.wording.terms import can_be_waived, judging_term, refused_term


def firewall(study: Study) -> list[Finding]:
    claim = study.claim
    limits = Finding("not_claimed", Status.PASS, "the claim states its limits")
    if not claim.not_claimed:
        limits = missing("not_claimed", "no limit is stated", "add `not_claimed`")
    return [_wording(claim), *_waivers(claim), *_transfer(claim), *_governance(claim), limits]


def _wording(claim: Claim) -> Finding:
    for text in (claim.claim, claim.role):
        if term := refused_term(text):
            reason = f'refused: nothing here measures what the phrase "{term}" asserts or denies'
            return Finding("wording", Status.FAIL, reason, next_step=RESTATE)
    for text in (claim.claim, claim.role):
        if term := loaded_term(text, claim):
            reason = f'the term "{term}" carries over a meaning that nothing here measures'
            advice = or_waive(f"{RESTATE}, and keep the term as `source.label`", claim)
            return Finding("wording", Status.FAIL, reason, next_step=advice)
    if claim.waive:
        return Finding("wording", Status.PASS, "the claim uses no value word but those it waives")
    return Finding("wording", Status.PASS, "the claim speaks of mechanism only")


def _waivers(claim: Claim) -> Iterator[Finding]:
    for word, why in claim.waive:
        if not can_be_waived(word):
            reason = f'"{word}" cannot be waived: nothing here measures what that word asserts'
            yield Finding("waiver", Status.FAIL, reason, next_step="remove it from `waive`")
        elif refused_term(why):
            reason = f'refused: the reason for waiving "{word}" asserts what nothing here measures'
            advice = "say only why the claim needs the word"
            yield Finding("waiver", Status.FAIL, reason, next_step=advice)
        else:
            yield Finding("waiver", Status.PASS, f'the word "{word}" is waived: {why}')


def _transfer(claim: Claim) -> Iterator[Finding]:
    own, label = claim.signature, borrowed_label(claim)
    if own and ("normative_role" in own.carries or plain(own.normative_role or "none") != "none"):
        advice = "write `normative_role: none` in `signature`, and list it under `leaves`"
        yield Finding("transfer", Status.FAIL, "a normative role never transfers", next_step=advice)
    elif label:
        theirs = claim.source.signature if claim.source else None
        if any(each is None or each.unstated for each in (own, theirs)):
            reason = f'the label "{label}" needs both signatures'
            advice = or_waive("complete `source.signature` and `signature`", claim)
            yield missing("transfer", reason, advice)
        else:
            yield Finding("transfer", Status.PASS, f"goes by: {claim.role}")


def _governance(claim: Claim) -> Iterator[Finding]:
    if not (term := judging_term(claim.claim) or judging_term(claim.role)):
        return
    advice = "add `governance`: the policy or standard by which the system is judged"
    if claim.governance is None:
        yield missing("governance", f'the phrase "{term}" judges conduct, by no named rule', advice)
        return
    source = claim.source
    borrowed = [*shipped(), *((source.taxonomy, source.cite) if source and source.label else ())]
    if any(plain(each) in plain(claim.governance) for each in borrowed if each):
        reason = "conduct may not be judged by the source from which a label is borrowed"
        yield Finding("governance", Status.FAIL, reason, next_step=advice)
    else:
        yield Finding("governance", Status.PASS, f"judged under {claim.governance}")
