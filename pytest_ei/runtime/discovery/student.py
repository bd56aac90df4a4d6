"""A small network, trained to give the model's own metric on each of a claim's rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForCausalLM, GPT2Config

from pytest_ei.errors import ClaimError, Unknown
from pytest_ei.runtime.inputs.batches import padded
from pytest_ei.runtime.metrics import engine_for
from pytest_ei.runtime.setup import Setup
from pytest_ei.spec.claims.ladder import Student
from pytest_ei.spec.claims.metric import metric_of
from pytest_ei.spec.data.items import Items
from pytest_ei.spec.models.model import Model
from pytest_ei.stats.design import finite

_HEAD_WIDTH, _LEARNING_RATE = 16, 3e-3


def trained_student(setup: Setup, recipe: Student) -> Model:
    """It may learn the rows by heart: it has only to look alike on them."""
    if setup.study.model.is_source or metric_of(setup.measure).is_divergence:
        raise Unknown(
            "a student needs a language model, and a metric other than `kl`", "name a model"
        )
    try:
        setup = setup.using(given_items=_every_row(setup))
        (goal,) = finite(engine_for(setup, setup.prompts).values([()]))
    except ClaimError as error:
        raise Unknown(f"a student learns every row: {error}", "mend it, or name a model") from None
    network = _network(setup, recipe)
    student = Model(source=network, tokenizer=setup.language_model.tokenizer, bos=setup.uses_bos)
    # The read-out stays as it starts, so the untrained student's serves throughout.
    scoring = Setup.of(setup.study.of(setup.claim.but(model=student))).using(
        given_items=setup.items
    )
    readout = scoring.model_engine(scoring.prompts).readout
    device = scoring.subject.device
    body, ids = network.transformer.to(device), padded(readout.sequences, device, fill=0)
    sequences, slots = np.nonzero(readout.places >= 0)
    owners, wanted = torch.tensor(sequences, device=device), torch.tensor(goal).float().to(device)
    optimiser = torch.optim.Adam(body.parameters(), _LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, recipe.steps)
    with torch.enable_grad():
        for step in range(recipe.steps):
            setup.progress(f"training the student, step {step + 1} of {recipe.steps}")
            final = body(ids, use_cache=False).last_hidden_state
            terms = readout.score(
                final[sequences, readout.places[sequences, slots]], sequences, slots
            )
            summed = terms.new_zeros((len(ids), terms.shape[1])).index_add(0, owners, terms)
            loss = (readout.combine(summed[None])[0] - wanted).square().mean()
            if not loss.requires_grad:
                raise Unknown(
                    "a student needs a metric that torch can differentiate", "name a model"
                )
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
    return student


def _every_row(setup: Setup) -> Items:
    """A search on rows that it has not learned would miss whatever it has."""
    items = setup.all_items
    more = setup.on_discovery().items.rows if setup.claim.discovery else ()
    return replace(items, rows=items.rows + more)


def _network(setup: Setup, recipe: Student) -> Any:
    config = GPT2Config(
        vocab_size=setup.language_model.vocabulary,
        n_positions=min(setup.language_model.context, 1024),
        n_embd=recipe.heads * _HEAD_WIDTH,
        n_layer=recipe.layers,
        n_head=recipe.heads,
        bos_token_id=setup.tokeniser.bos_id,
        eos_token_id=setup.tokeniser.bos_id,
        tie_word_embeddings=False,
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(setup.seed)
        network = AutoModelForCausalLM.from_config(config).eval()
        # Large enough for the final state alone to pick out any one token.
        network.lm_head.weight.data.normal_(std=0.25)
    return network
