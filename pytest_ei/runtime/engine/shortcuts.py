"""Which of the engine's shortcuts hold for a model, found by comparing with whole passes."""

from __future__ import annotations

import torch

from pytest_ei.runtime.compute.batch_budget import is_out_of_memory
from pytest_ei.runtime.engine.passes import Edit, PartialPass, positions_on_host
from pytest_ei.runtime.engine.trace import Shortcut, Traces
from pytest_ei.runtime.inputs.batches import chunk_of, padded
from pytest_ei.runtime.subjects.language_model import LanguageModel
from pytest_ei.spec.site import Hook, Site

_LENGTH_STEP = 32


def shortcut_for(subject: LanguageModel, length: int) -> Shortcut:
    """The best shortcut that is exact on sequences of up to this length."""
    if subject.is_exposed:  # the user's hooks may do anything, and should see whole passes
        return Shortcut.NONE
    most = subject.reach if length <= subject.reach else subject.context
    length = min(-(-length // _LENGTH_STEP) * _LENGTH_STEP, most)
    checked = subject.checked_shortcuts
    if any(length <= at and best is Shortcut.FOCUSED for at, best in checked.items()):
        return Shortcut.FOCUSED
    if length not in checked:
        with subject.in_float32():  # half precision's rounding would hide a real difference
            checked[length] = _best(subject, length)
    return checked[length]


@torch.no_grad()
def _best(subject: LanguageModel, length: int) -> Shortcut:
    """On a long row and a short one that begin alike, edited from two different tokens on."""
    random = torch.Generator().manual_seed(0)
    ids = torch.randint(subject.vocabulary, (length,), generator=random).tolist()
    sequences = [tuple(ids), (*ids[:2], *ids[:-5:-1])[:length]]
    chunk = chunk_of(subject, sequences, [0, 1])
    reads, longer = (
        padded([range(len(each))[-count:] for each in sequences], subject.device)
        for count in (2, 4)
    )
    at, final = reads.cpu().numpy(), [subject.final]

    def states_from(site: Site, traces: Traces, shortcut: Shortcut) -> torch.Tensor:
        conditions = [
            [Edit(site, longer, lambda x, _: x.roll(1, -1) - x)],
            [Edit(site, reads, lambda x, _: x.flip(-1))],
        ]
        edited = positions_on_host(conditions)
        return PartialPass(
            traces, shortcut, chunk, chunk.rows, at, conditions, final, edited
        ).states()[0]

    def final_states(shortcut: Shortcut) -> torch.Tensor:
        """From the embedding on, from a kept output on, and in a last block that may share keys."""
        traces, last = Traces(subject), Site.at(subject.n_layers - 1, Hook.RESID_PRE)
        sites = dict.fromkeys((Site.at(0, Hook.RESID_PRE), Site.at(0, Hook.RESID_POST), last))
        return torch.cat([states_from(site, traces, shortcut) for site in sites])

    whole = final_states(Shortcut.NONE)
    for shortcut in list(Shortcut)[:-1]:
        # A sliding window that hides a token or two could pass for rounding.
        if shortcut.skips_tokens and subject.reach < length:
            continue
        try:
            if subject.agree(final_states(shortcut), whole):
                return shortcut
        except Exception as error:  # a model that cannot take it refuses in a way of its own
            if is_out_of_memory(error):
                raise
    return Shortcut.NONE
