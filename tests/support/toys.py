"""Small models whose answers are known by construction."""

import itertools
import random

import torch
from tokenizers import Tokenizer, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import pytest_ei as ei

CUES = 60
FILLERS = [f"f{i}" for i in range(30)]
WORDS = ["<s>", "<unk>", "yes", "no", "then", "John", "Smith", "Doe", "Mary", *FILLERS]
WORDS += [f"{letter}{i}" for letter in "ab" for i in range(CUES)]
WIDTH = 64
SIGNAL = torch.eye(WIDTH)[4] - torch.eye(WIDTH)[5]


def tokenizer(adds_bos=False, **options):
    core = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    if adds_bos:
        core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", unk_token="<unk>", **options
    )


def ids(text):
    return [WORDS.index(word) for word in text.split()]


def random_model(architecture="gpt2", seed=0, **changes):
    settings = {
        "vocab_size": len(WORDS),
        "hidden_size": WIDTH,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "max_position_embeddings": 32,
        "initializer_range": 0.15,
        "bos_token_id": 0,
        "eos_token_id": 0,
        "pad_token_id": None,
    }
    if architecture not in ("gpt2", "bloom"):
        settings["intermediate_size"] = 96
    torch.manual_seed(seed)
    config = AutoConfig.for_model(architecture, **settings | changes)
    return AutoModelForCausalLM.from_config(config, attn_implementation="eager").eval()


@torch.no_grad()
def biased_model(architecture="gpt2", **changes):
    """A random model whose biases are not 0 and whose norms' gains are not 1, as after training."""
    model = random_model(architecture, **changes)
    for weight in model.parameters():
        if weight.ndim == 1:
            weight += 0.3 * torch.randn_like(weight)
    return model


@torch.no_grad()
def planted_model(layers=2):
    """Head L0H0 finds the cue word and writes its class along SIGNAL, which says yes or no.

    Head L0H7 has no output weights. Every other weight is small and random.
    """
    model = random_model(
        num_hidden_layers=layers,
        num_attention_heads=8,
        initializer_range=0.03,
        tie_word_embeddings=False,
    )
    basis, embedding = torch.eye(WIDTH), model.transformer.wte.weight
    is_cue, cue_class = basis[0] - basis[1], basis[2] - basis[3]
    embedding.normal_()[:, :6] = 0
    for index, word in enumerate(WORDS):
        if word[0] in "ab":
            embedding[index] += 2 * is_cue + (2 if word[0] == "a" else -2) * cue_class
    attention = model.transformer.h[0].attn
    attention.c_attn.bias[0] = 6
    attention.c_attn.weight[:, WIDTH] = is_cue
    attention.c_attn.weight[:, 2 * WIDTH] = cue_class
    attention.c_proj.weight[0] = SIGNAL / 2
    attention.c_proj.weight[56:] = 0
    model.lm_head.weight[WORDS.index("yes")] += SIGNAL / 2
    model.lm_head.weight[WORDS.index("no")] -= SIGNAL / 2
    return model


@torch.no_grad()
def twin_model(gain=1.02):
    """Other weights that do the task as the planted model does, with the same head."""
    model = planted_model()
    model.lm_head.weight *= gain
    return model


@torch.no_grad()
def relay_model(second_route=0.0, layers=2):
    """L0H0 writes SIGNAL; L1H0 reads it through its values and writes what says yes or no.

    L1H1 does the same as L1H0, at `second_route` times the strength.
    """
    model, basis = planted_model(layers), torch.eye(WIDTH)
    is_last, output = basis[6] - basis[7], basis[8] - basis[9]
    model.transformer.wte.weight[:, 6:10] = 0
    model.transformer.wte.weight[WORDS.index("then")] += 3 * is_last
    attention = model.transformer.h[1].attn
    for column, strength in ((0, 1), (8, second_route)):
        attention.c_attn.bias[column] = 6
        attention.c_attn.weight[:, WIDTH + column] = is_last
        attention.c_attn.weight[:, 2 * WIDTH + column] = SIGNAL
        attention.c_proj.weight[column] = strength * output / 2
    model.lm_head.weight[ids("yes no")] = torch.stack([output, -output]) / 2
    return model


def frame(seed=0):
    """An orthonormal basis whose first vector is along SIGNAL."""
    mixed = torch.randn(WIDTH, WIDTH, generator=torch.Generator().manual_seed(seed))
    mixed[:, 0] = SIGNAL
    q, r = torch.linalg.qr(mixed)
    return (q * r.diagonal().sign()).T


def save_dictionary(
    folder, encoder, decoder, *, bias=0.0, site="blocks.0.hook_resid_post", **stated
):
    """A ReLU dictionary in SAELens's format. `encoder` and `decoder` have a row for each latent."""
    from sae_lens import StandardSAE, StandardSAEConfig
    from sae_lens.saes.sae import SAEMetadata

    metadata = SAEMetadata(hook_name=site, **stated)
    latents, width = encoder.shape
    sae = StandardSAE(StandardSAEConfig(d_in=width, d_sae=latents, metadata=metadata))
    sae.W_enc.data, sae.W_dec.data = encoder.T.contiguous(), decoder.contiguous()
    sae.b_enc.data += bias
    sae.save_model(folder)
    return folder


def exact_dictionary(folder, rows=None, **keys):
    """Both signs of each basis vector, which reconstructs exactly. Latent 0 is along SIGNAL."""
    rows = frame() if rows is None else rows
    both = torch.cat([rows, -rows])
    return save_dictionary(folder, both, both * WIDTH / len(rows), **keys)


def cue_rows(count=64, first=0, seed=0):
    """Each pair of rows has cue words of its own, one of each class."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        number, is_a = first + index // 2, index % 2
        *fillers, blank = rng.sample(FILLERS, rng.randint(3, 6))
        place = rng.randrange(len(fillers))

        def text(cue, fillers=fillers, place=place):
            return " ".join([*fillers[:place], cue, *fillers[place:], "then"])

        cue = f"{'ba'[is_a]}{number % CUES}"
        rows.append(
            {
                "pair": number,
                "prompt": text(cue),
                "counterfactual": text(blank),
                "swapped": text(f"{'ab'[is_a]}{number % CUES}"),
                "answer": " yes" if is_a else " no",
                "foil": " no" if is_a else " yes",
                "label": is_a,
                "coin": rng.randrange(2),
                "cue": cue,
                "filler": fillers[-1],
            }
        )
    return rows


def save(model, folder, words=None):
    model.save_pretrained(folder)
    (words or tokenizer()).save_pretrained(folder)
    return folder


def true_claim(model, **changes):
    """The keys of a claim that passes all seven gates on the planted model."""
    return {
        "claim": "One head carries the cue's class",
        "model": model,
        "source": {"own": True, "says": "It copies the class of the cue"},
        "role": "copying of a class",
        "target": {"heads": ["L0H0"]},
        "data": {"rows": cue_rows()},
        "metric": "logit_diff",
        "evidence": [{"attends": {"to": "cue", "at_least": 0.5}}, {"contrast": {"auroc": 0.8}}],
        "rivals": {"looks at any word": {"attends": {"to": "filler"}}},
        "predicts": [{"ablate": {"with": "mean", "drops": 1.0, "controls": 39}}],
        "across": {"data": {"rows": cue_rows(seed=1)}, "ablation": "zero", "bos": False},
        "not_claimed": "That it does nothing else",
    } | changes


def study_of(claim, **options):
    from pytest_ei.runtime.options import Options
    from pytest_ei.runtime.study import Study
    from pytest_ei.spec.claims.located import locate

    return Study(locate(claim), Options(**options))


def gate_of(name, model, target, rows, *, batch_size=None, **keys):
    """The findings of one gate, for a claim with only these keys."""
    from pytest_ei.gates.judge import judge

    data = rows if isinstance(rows, dict | ei.Data) else {"rows": rows}
    keys = {"metric": "logit_diff"} | keys
    claim = ei.Claim("A claim", model=model, target=target, data=data, **keys)
    return judge(study_of(claim, batch_size=batch_size), ei.Gate(name))


def predict(model, target, rows, prediction, **keys):
    return gate_of("intervention", model, target, rows, predicts=[prediction], **keys)[0]


def observe(model, target, rows, evidence, **keys):
    return gate_of("evidence", model, target, rows, evidence=[evidence], **keys)[0]


def in_memory(network, **keys):
    return ei.Model(network, **{"tokenizer": tokenizer()} | keys)


def control_values(effect, count):
    """Each control's metric per row. Random directions follow where the toy's heads run out."""
    controls = effect.controls()
    spare = controls.if_too_few().draws if controls.if_too_few else ()
    return [values for _, values in effect.run(itertools.chain(controls.draws, spare), count)]


def pretrained(name):
    """The plain transformers model and its tokenizer."""
    network = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")
    return network.float().eval(), AutoTokenizer.from_pretrained(name)


# f20 to f22 open a turn of the system, the user and the assistant, and f23 closes one.
CHAT_TEMPLATE = (
    "{% for turn in messages %}"
    "{{ {'system': 'f20', 'user': 'f21', 'assistant': 'f22'}[turn.role] }} "
    "{{ turn.content | trim }} f23 {% endfor %}"
    "{% if add_generation_prompt %}f22{% endif %}"
)


def turns(*contents, system=None):
    """The user and the assistant, turn about."""
    roles = itertools.cycle(["user", "assistant"])
    opening = [{"role": "system", "content": system}] if system else []
    return opening + [{"role": next(roles), "content": each} for each in contents]
