"""The subject, target, items and positions on which one check runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.files.functions import loaded
from pytest_ei.runtime import splits
from pytest_ei.runtime.study import Study
from pytest_ei.spec.claims.across import Basis
from pytest_ei.spec.claims.claim import Claim
from pytest_ei.spec.claims.metric import AnyMetric, Generated, metric_of
from pytest_ei.spec.claims.targets import TargetSpec
from pytest_ei.spec.data.declared import Data
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.site import Site
from pytest_ei.stats import Design, Levels
from pytest_ei.stats.design import Floats

if TYPE_CHECKING:
    from torch import Tensor

    from pytest_ei.runtime.engine.decoding import Continuations, Decoder
    from pytest_ei.runtime.engine.evaluation import ModelEngine
    from pytest_ei.runtime.engine.passes import Condition
    from pytest_ei.runtime.engine.readouts import Readout
    from pytest_ei.runtime.inputs.examples import Examples, Places, Sample, TextExamples
    from pytest_ei.runtime.inputs.tokens import Prompt, TextTokeniser, Tokens
    from pytest_ei.runtime.parts import Part
    from pytest_ei.runtime.subjects.language_model import LanguageModel
    from pytest_ei.runtime.subjects.protocol import Subject


@dataclass(frozen=True, eq=False)
class Setup:
    """One way to run a claim: as it is stated, or with other items, positions, seed or metric.

    The gates make one with `Setup.of(study)`, vary it with `using`, and hand it to a check. It
    computes little itself: it chooses the `examples` and has the target find its `parts`.
    A field that is None is as the claim states it. Torch is imported only when it is needed.
    """

    study: Study
    target: TargetSpec
    levels: Levels = Levels()  # noqa: RUF009
    data: Data | None = None
    at: str | None = None
    bos: bool | None = None
    metric: AnyMetric | None = None
    fitting_seed: int | None = None
    basis: Basis | None = None
    readable_only: bool = False  # a subspace is cut down to what the next linear map reads
    is_repeat: bool = False  # of a prediction that is explained where it is first made
    off: frozenset[str] = frozenset()  # the parts of the system that are switched off
    given_items: Items | None = None
    given_examples: Examples | None = None
    within: Setup | None = None  # for a node, its circuit

    @classmethod
    def of(cls, study: Study) -> Setup:
        """As the claim states it."""
        return study.once("set-up", partial(cls, study, study.claim.target))

    def using(self, **changes: Any) -> Setup:
        """A variant. A change that is None is no change; data with no source amends this data."""
        if changes.get("data") is not None:
            changes["data"] = changes["data"].over(self.data)
        return replace(self, **{key: new for key, new in changes.items() if new is not None})

    def is_like(self, other: Setup) -> bool:
        """Whether the two were made with the same choices."""
        return all(getattr(self, each.name) == getattr(other, each.name) for each in fields(self))

    def node(self, name: str) -> Setup:
        """One node of a circuit, on the same items. Its controls still avoid the other nodes."""
        return self.using(target=self.target.node(name), given_items=self.items, within=self)

    def on_discovery(self) -> Setup:
        return self.using(given_items=splits.set_aside(self.study, self.study.ties))

    def on_resampled_discovery(self) -> Setup:
        """The discovery items in an order of their own; for a fitting seed, a resample of them."""
        items = splits.resampled(self.on_discovery().items, self.fitting_seed)
        return self.using(given_items=items)

    def on_held_out(self) -> Setup:
        return self.using(given_items=splits.held_out(self.study, self.all_items, self.study.ties))

    @property
    def claim(self) -> Claim:
        return self.study.claim

    @property
    def subject(self) -> Subject:
        return self.study.subject

    @property
    def language_model(self) -> LanguageModel:
        return self.study.subject.as_language_model()

    @property
    def seed(self) -> int:
        return self.claim.seed if self.fitting_seed is None else self.fitting_seed

    @property
    def where(self) -> str:
        return self.at or self.target.at

    @cached_property
    def measure(self) -> AnyMetric:
        """The metric's name, the user's function, or how generated text is judged."""
        metric = self.metric or self.claim.metric
        if self.study.model.is_source:
            if metric is not None and not metric_of(metric).needs_a_source:
                raise ClaimError("an activation source has one metric; write `metric: behaviour`")
            return "behaviour"
        if metric is None:
            raise Unknown("no metric is named", "add `metric: logit_diff`, or another")
        if metric_of(metric).needs_a_source:
            raise ClaimError(
                "`metric: behaviour` is only for activation sources, and this is a language "
                "model; use another, such as `logit_diff`"
            )
        return loaded(metric, self.study.paths)

    @cached_property
    def all_items(self) -> Items:
        return self.study.items(self.data) if self.given_items is None else self.given_items

    @cached_property
    def items(self) -> Items:
        """The items to test on, which a fitted target has not seen."""
        if self.given_items is None and self.target.is_fitted:
            return self.on_held_out().items
        return self.all_items

    @cached_property
    def examples(self) -> Examples:
        if self.given_examples:
            return self.given_examples
        if not self.study.model.is_source:
            return self.text_examples
        items = self.items
        if self.uses_bos or self.claim.system:
            raise ClaimError(
                "`system` is for language models, and this model is an activation source; "
                "make it part of the source"
            )
        return self.study.source_examples(items, self.target)

    @cached_property
    def text_examples(self) -> TextExamples:
        """The same, for work that needs a language model."""
        from pytest_ei.runtime.inputs.examples import TextExamples

        if isinstance(self.given_examples, TextExamples):
            return self.given_examples
        items, named = self.items, self.metric or self.claim.metric
        metric = None if named is None else metric_of(named)
        is_corpus = (
            metric is not None
            and metric.scores_the_text
            and {self.where, *self.target.windows} <= {"all", "last"}
            and items.span is None
            and not any(map(items.has, ("answer", "counterfactual", "label")))
        )
        columns, study = metric.scored_columns if metric else (), self.study
        continued = self.continued if metric and metric.is_generated else None
        return TextExamples(
            items, self.tokeniser, study.once, study.read, columns, is_corpus, continued
        )

    @cached_property
    def decoder(self) -> Decoder:
        """As the metric generates; if it does not, greedily."""
        from pytest_ei.runtime.engine.decoding import Decoder

        metric, options = self.metric or self.claim.metric, self.study.options
        how = metric if isinstance(metric, Generated) else Generated.model_construct()
        settings = how.tokens, how.temperature, how.samples, self.claim.seed
        return Decoder(self.study.traces, *settings, options.batch_size, options.progress)

    def unedited(self, prompts: Sequence[Prompt]) -> Continuations:
        """What the model writes after these prompts, once for all checks."""

        def write() -> Continuations:
            self.progress("generating without edits")
            (written,) = self.decoder.continuations(prompts, [()])
            self.progress("measuring")
            return written

        return self.study.once((self.decoder, *(prompt.tokens for prompt in prompts)), write)

    def continued(self, prompts: Sequence[Prompt]) -> list[Tokens]:
        """The first sample of that. An edit needs a token to go on into, so none is left empty."""
        return [
            first.tokens or prompt.tokens[-1:]
            for (first, *_), prompt in zip(self.unedited(prompts), prompts, strict=True)
        ]

    @cached_property
    def uses_bos(self) -> bool:
        if self.study.model.is_source:
            if self.bos is not None:
                raise Unknown("an activation source has no BOS", "under `across`, vary `at`")
            return False
        return self.study.usual_bos if self.bos is None else self.bos

    @cached_property
    def tokeniser(self) -> TextTokeniser:
        from pytest_ei.runtime.inputs.context import Context
        from pytest_ei.runtime.inputs.tokens import TextTokeniser

        model, wrap = self.language_model, Context.of(self.claim.system, self.off, self.study.paths)
        return TextTokeniser(model, bos=self.uses_bos, strict=self.bos is not None, wrap=wrap)

    @property
    def prompts(self) -> list[Prompt]:
        return self.examples.prompts

    @property
    def counterfactuals(self) -> list[Prompt]:
        return self.examples.counterfactuals

    @property
    def design(self) -> Design:
        """Which rows are one item, and which items depend on each other."""
        return self.examples.design

    def places(self, part: Part | None = None, *, at: str | None = None) -> Places:
        return self.examples.places(at or self.at or (part and part.at) or self.target.at)

    @cached_property
    def parts(self) -> list[Part]:
        # Other items, positions and BOS test the same target; a seed or a basis finds it afresh.
        seed = self.fitting_seed if self.target.is_fitted else None
        finder = self.study.pinned if self.target.is_fitted else self.study
        stated = Setup.of(finder).using(target=self.target, fitting_seed=seed, basis=self.basis)
        key = "parts", self.target, seed, self.basis
        parts: list[Part] = finder.once(key, lambda: self.target.resolve(stated))
        if finder is not self.study:
            parts = [replace(part, subject=self.subject) for part in parts]
        if any(part.at for part in parts):
            self.require_apart(parts)
        parts = [part.bound(self) for part in parts]
        return [part.readable or part for part in parts] if self.readable_only else parts

    def require_apart(self, parts: Sequence[Part]) -> None:
        """A unit that two nodes hold at one token would be edited twice, and edits can cancel."""
        for one, other in combinations(parts, 2):
            if not (shared := one.shared_with(other)):
                continue
            here, there = self.places(one), self.places(other)
            for prompt, own, theirs in zip(self.prompts, here.own, there.own, strict=True):
                if set(own).isdisjoint(theirs):
                    continue
                reason = f"two nodes hold {', '.join(shared)} at the same token"
                if self.at:  # the nodes as claimed may well be apart
                    raise Unknown(f"at `{self.at}`, {reason}", "vary `bos` and not `at`")
                raise prompt.row.error(
                    f"{reason} (`{here.at}` and `{there.at}`); remove it from one node, or give "
                    "the two nodes different tokens with `at`"
                )

    def sites_of(self, parts: Sequence[Part], *, counterfactual: bool = False) -> list[Sample]:
        """Each part's whole site, at its own tokens."""
        wanted = [(part.site, self.places(part).side(counterfactual)) for part in parts]
        prompts = self.counterfactuals if counterfactual else self.prompts
        return self.examples.samples(prompts, wanted)

    def read_parts(self, parts: Sequence[Part]) -> list[Tensor]:
        seen = self.sites_of(parts)
        return [part.viewed(each.table)[:] for part, each in zip(parts, seen, strict=True)]

    def activity(self, *, counterfactual: bool = False) -> Floats:
        """For each row, how active the target is: signed if it has a direction, else its size."""
        seen = self.sites_of(self.parts, counterfactual=counterfactual)
        return self.activity_in(seen, counterfactual=counterfactual)

    def activity_in(self, seen: Sequence[Sample], *, counterfactual: bool = False) -> Floats:
        """The same, from these activations of its parts' sites."""
        means = [
            self.places(part).row_means(each, part.activity_at_site, counterfactual=counterfactual)
            for part, each in zip(self.parts, seen, strict=True)
        ]
        return np.sum(means, axis=0)

    def states_under(
        self, conditions: Sequence[Condition], site: Site, positions: Sequence[Tokens]
    ) -> Tensor:
        """A site's activations on the prompts: [conditions, prompts, positions, width]."""
        from pytest_ei.runtime.engine.evaluation import states_under

        traces, limit = self.study.traces, self.study.options.batch_size
        return states_under(traces, self.text_examples, conditions, site, positions, limit)

    def model_engine(self, prompts: Sequence[Prompt]) -> ModelEngine:
        """For the metric on the prompts or the counterfactuals."""
        from pytest_ei.runtime.engine.readouts import readout_for

        if isinstance(self.measure, Generated):
            raise Unknown(
                "this needs the metric's gradient or its logits, and generated text has neither",
                "give this check a `metric` such as `logit_diff`",
            )
        return self.engine_reading(readout_for(self.measure, self.text_examples, prompts))

    def engine_reading(self, readout: Readout) -> ModelEngine:
        from pytest_ei.runtime.engine.evaluation import ModelEngine

        options = self.study.options
        return ModelEngine(self.study.traces, readout, options.batch_size, options.progress)

    def progress(self, step: str) -> None:
        self.study.options.progress(step)
