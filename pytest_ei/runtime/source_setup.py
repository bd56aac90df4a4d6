"""The set-up for an activation source, which is given rows where a model is given tokens."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from torch.nn.utils.rnn import pad_sequence

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.runtime.compute.tables import Table
from pytest_ei.runtime.inputs.batches import at_positions, padded
from pytest_ei.runtime.inputs.tokens import Prompt, Tokeniser
from pytest_ei.runtime.setup import Setup, Wanted
from pytest_ei.runtime.subjects.activation_source import SourceSubject, needs_a_transformer
from pytest_ei.spec.data.items import Items
from pytest_ei.stats import Design


class _Rows(Tokeniser):
    first_of_all = 0  # a source's first step is no attention sink

    def __init__(self, subject: SourceSubject, site: str) -> None:
        self.subject = self.source = subject
        self.site = site

    def prompts(self, items: Items, column: str, *, window: bool = False) -> list[Prompt]:
        keys = [self.source.key({**row, "prompt": row.need(column)}) for row in items.rows]
        lengths = map(len, self.source.trajectories(keys, self.site))
        return [
            Prompt(row, index, (key,) * length, 0, 0, None)
            for index, (row, key, length) in enumerate(zip(items.rows, keys, lengths, strict=True))
        ]


class SourceSetup(Setup):
    @property
    def subject(self) -> SourceSubject:
        assert isinstance(self.study.subject, SourceSubject)
        return self.study.subject

    @property
    def site(self) -> str:
        """Where a row's tokens are counted."""
        if not self.target.named_sites:
            raise needs_a_transformer()
        return self.target.named_sites[0]

    @cached_property
    def measure(self) -> str:
        if (self.metric or self.claim.metric) not in (None, "behaviour"):
            raise ClaimError("an activation source has one metric; write `metric: behaviour`")
        return "behaviour"

    @cached_property
    def uses_bos(self) -> bool:
        if self.bos is not None:
            raise Unknown("an activation source has no BOS", "under `across`, vary `at`")
        return False

    @cached_property
    def tokeniser(self) -> Tokeniser:
        if self.uses_bos or self.claim.system:
            raise ClaimError("`system` is for language models; make it part of the source")
        return _Rows(self.subject, self.site)

    @cached_property
    def design(self) -> Design:
        keys = [self.subject.identity(prompt.tokens[0], self.site) for prompt in self.prompts]
        return Design(keys, self.items.units(), self.items.set_aside)

    def ties(self, items: Items) -> list[set[str]]:
        """Rows with equal activations are copies, whatever their prompts."""
        keys = [
            prompt.tokens[0] for prompt in _Rows(self.subject, self.site).prompts(items, "prompt")
        ]
        return [
            tie | {f"activations {self.subject.identity(key, self.site)}"}
            for tie, key in zip(items.ties(), keys, strict=True)
        ]

    def _streams(self, site: str) -> list[str]:
        """A source has no residual stream."""
        return []

    def tables(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Table]:
        found: list[Table] = []
        for site, positions in wanted:
            seen = self.subject.trajectories([prompt.tokens[0] for prompt in prompts], site)
            if list(map(len, seen)) != [len(prompt.tokens) for prompt in prompts]:
                raise ClaimError(f"`{site}` and `{self.site}` differ in their number of tokens")
            whole = pad_sequence(seen, batch_first=True)
            found.append(at_positions(whole, padded(positions, whole.device)))
        return found
