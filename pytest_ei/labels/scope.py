"""What a suite's results are about, as the record states it."""

from __future__ import annotations

from pytest_ei.gates.declared.wording import under_the_ceiling
from pytest_ei.labels.entries import Json
from pytest_ei.runtime.inputs.corpus import Corpus
from pytest_ei.runtime.labelling.labelled import Labelled
from pytest_ei.spec.labels.suite import Meaning, Suite
from pytest_ei.spec.models.model import Model


def scope_of(suite: Suite, model: Model, features: Labelled, corpus: Corpus) -> Json:
    name, asked = corpus.subject.name, suite.meaning
    origin = suite.directions.as_posix() if suite.directions else suite.dictionary
    scope: Json = under_the_ceiling(
        {
            "model": {
                "name": name,
                "source": model.source if isinstance(model.source, str) else name,
                "revision": model.revision,
                "dtype": model.dtype,
            },
            "features": f"{features.noun}s" + f" of {origin}" * (origin is not None),
            "site": features.site,
            "corpus": suite.data.name,
            "passages": len(corpus.keys),
            "cut": len(corpus.cut),
            "held_out": asked.data.name if asked else None,
            "judge": _judge(asked) if asked else None,
        }
    )
    return scope


def _judge(asked: Meaning) -> str:
    if asked.judge is not None:
        return str(getattr(asked.judge, "__name__", asked.judge))
    return f"embeddings from {getattr(asked.embedder, 'source', asked.embedder)}"
