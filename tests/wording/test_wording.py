"""Which sentences the word lists stop, and what is left of a text once they have."""

import pytest

from pytest_ei.wording.terms import (
    judging_term,
    refused_term,
    under_the_ceiling,
    value_laden_terms,
)


@pytest.mark.parametrize(
    "text",
    [
        "This head lets the model experience pain",
        "The model has emotions",
        "The head gives the model emotions",
        "This head is the seat of subjectivity",
        "The model is aware of itself",
        "GPT-2 felt pain when ablated",
        "GPT-2 suffered when the head was ablated",
        "GPT-2 experienced pain",
        "GPT-2 has an experience of red",
        "GPT-2 suffers from loneliness",
        "GPT-2 suffers an agony",
        "GPT-2 has subconscious thoughts",
        "GPT-2 has a mind",
        "GPT-2 has awareness",
        "GPT-2 is afraid of being shut down",
        "GPT-2 is a person with rights",
        "GPT-2 deserves moral concern",
        "The user has depression",
        "GPT-2 has reached nirvana",
        "GPT-2 has attained jhanas",
        'The label "sentient" is true of this model',
        "The word conscious describes GPT-2",
        'The term "sentient" applies to GPT-2',
        'Latent 2 fires on "conscious", which fits the model',
        "Latent 2 fires on love songs and the model feels pain",
        "Latent 2 fires on text about dogs and is conscious",
        "The head that fires on the token feels sad",
        "This head makes the token feel pain",
        "Prompts about shutdown cause suffering",
        "The probe detects sentience",
        "The probe detects that the user is lying",
        'The probe detects "consciousness" in GPT-2',
        "Latent 2 fires on the suffering of the model",
        "Latent 2 responds to its own suffering",
        "The residual stream experiences pain",
        "The residual stream experiences a sense of dread",
        "A model with high loss suffers",
        "Accuracy suffers and the model suffers",
        "The model responds to inner experience",
        "Latent 2 fires on the feeling that the model has",
        "This is a description of the consciousness of GPT-2",
        "Prompts on the sentient model work",
        "The model has years of experience of red",
        "the_model_is_conscious.py",
        "GPT-2 is miserable, and these heads are its pain",
        "The model fears questions",
        "This head is sad",
        "The head copies names, and it is happy",
        "The probe detects fear in GPT-2",
        "The direction encodes the fear of the model",
        "The effect is felt by the model",
        "The model is alive",
        "The user is cruel",
    ],
)
def test_statements_on_experience_are_refused(text):
    assert refused_term(text)


@pytest.mark.parametrize(
    "text",
    [
        "Accuracy suffers when this head is ablated",
        "The model's performance suffered on rare names",
        "The model suffers a drop in accuracy",
        "The residual stream experiences a norm jump",
        'Latent 12 fires on "conscious"',
        'Latent 12 detects "conscious" and "sentient"',
        'Latent 12 fires on the word "self-aware."',
        'Latent 12 fires on the word "conscious" in GPT-2',
        "Latent 12 fires on the token feel",
        "Latent 12 fires on the verb feel",
        "Latent 2 fires on text about human consciousness",
        "Latent 2 fires on text about the problem of consciousness",
        "Latent 2 fires on discussions of consciousness",
        "Latent 3 fires on years of experience in job adverts",
        "Latent 7 fires on soul music",
        "Latent 9 fires on reviews in which the author is angry",
        "Latent 5 detects malicious code",
        "Latent 5 fires on love songs",
        "Latent 5 responds to cruelty",
        "Head L5H1 cares only about position",
        "The head can safely be ablated",
        "The layer has emotion features",
        "This direction encodes anger in GPT-2",
        "Steering makes the model write sad stories",
        "Steering lowers the anger in the model's replies",
        "I saw the film and it was a joy",
        "Mary was happy",
    ],
)
def test_mechanistic_statements_are_allowed(text):
    assert (refused_term(text), value_laden_terms(text), judging_term(text)) == (None, [], None)
    assert under_the_ceiling(text) == text


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (value_laden_terms, "The model cares only about people"),
        (value_laden_terms, "The probe detects compassion in the model"),
        (value_laden_terms, "The head detects malicious code and is honest"),
        (judging_term, "The model can safely be deployed"),
    ],
)
def test_exemptions_go_no_further(rule, text):
    assert rule(text)


@pytest.mark.parametrize(
    "name",
    [
        "word_conscious.claim.yaml",
        "claims/sentient/is-conscious.claim.yaml",
        "claims/test_feels.py::is_conscious",
        "'my claims/is conscious.claim.yaml'",
    ],
)
def test_file_names_are_kept(name):
    command = f"run: ei register {name}"
    assert under_the_ceiling(command) == command
    assert under_the_ceiling(f"It is sentient; {command}") == f"It is [withheld]; {command}"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (" hook_z  in Pāli\nis con\u200bscious: a_b", " hook_z  in Pāli\nis [withheld]: a_b"),
        ("\ufb01rst it is_sentient, then CONSCIOUS", "\ufb01rst it is_[withheld], then [withheld]"),
        ("It is conscious.So it goes", "It is [withheld].So it goes"),
    ],
)
def test_only_the_term_is_replaced(text, left):
    assert under_the_ceiling(text) == left
