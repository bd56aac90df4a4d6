"""Items as an activation source is given them: rows, where a language model is given tokens."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from torch.nn.utils.rnn import pad_sequence

from pytest_ei.errors import ClaimError
from pytest_ei.runtime.compute.tables import Table
from pytest_ei.runtime.inputs.batches import at_positions, padded
from pytest_ei.runtime.inputs.examples import Examples, Wanted
from pytest_ei.runtime.inputs.tokens import Prompt
from pytest_ei.runtime.subjects.activation_source import SourceSubject, needs_a_transformer
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.data.rows import Row


@dataclass(frozen=True)
class RowTokeniser:
    """A row stands in a prompt as its key, once for each of its steps at `site`."""

    subject: SourceSubject
    site: str
    first_of_all = 0  # a source's first step is no attention sink

    def prompts(self, items: Items, column: str) -> list[Prompt]:
        keys = [self.subject.key({**row, "prompt": row.need(column)}) for row in items.rows]
        lengths = map(len, self.subject.trajectories(keys, self.site))
        return [
            Prompt(row, index, (key,) * length, 0, 0, None)
            for index, (row, key, length) in enumerate(zip(items.rows, keys, lengths, strict=True))
        ]

    def tokenizer_for(self, row: Row) -> NoReturn:
        raise needs_a_transformer()


@dataclass(frozen=True, eq=False)
class SourceExamples(Examples):
    tokeniser: RowTokeniser

    @property
    def identities(self) -> list[str]:
        """Rows with equal activations are copies, whatever their prompts."""
        subject, site = self.tokeniser.subject, self.tokeniser.site
        return [subject.identity(prompt.tokens[0], site) for prompt in self.prompts]

    def tables(self, prompts: Sequence[Prompt], wanted: Wanted) -> list[Table]:
        found: list[Table] = []
        for site, positions in wanted:
            seen = self.tokeniser.subject.trajectories([each.tokens[0] for each in prompts], site)
            if list(map(len, seen)) != [len(prompt.tokens) for prompt in prompts]:
                raise ClaimError(
                    f"the source gives `{site}` and `{self.tokeniser.site}` different numbers of "
                    "tokens; give a row the same number at every site"
                )
            whole = pad_sequence(seen, batch_first=True)
            found.append(at_positions(whole, padded(positions, whole.device)))
        return found
