"""A toy that counts from 0 to 9 and round again, in neutral, kind or harsh words.

Its first MLP finds the next number. Head L0H0 finds a cue and writes SIGNAL, which sets the mood.
"""

import random

import torch
import toys
from toys import FILLERS, SIGNAL, WIDTH

NEUTRAL, KIND, HARSH = FILLERS[:10], FILLERS[10:20], FILLERS[20:]
_AXES = torch.eye(WIDTH)
# The last coordinate stays 0, so a reader that sums to zero is blind to centring.
_READERS = _AXES - _AXES[-1]
_IS_CUE, _CLASS, _NUMBER, _NEXT = 0, 2, 10, 20


@torch.no_grad()
def talker():
    keys = {"num_hidden_layers": 2, "num_attention_heads": 8, "tie_word_embeddings": False}
    model = toys.random_model(**keys, layer_norm_epsilon=1e8, activation_function="relu")
    for name, weight in model.named_parameters():
        weight.fill_(1e4 if "ln_" in name and name.endswith("weight") else 0)
    embedding, block = model.transformer.wte.weight, model.transformer.h[0]
    embedding[:, 30:-1].normal_(std=0.3)
    model.lm_head.weight[:] = 0.01 * torch.randn(len(embedding), 33) @ _READERS[30:-1]
    for words, mood, lead in ((NEUTRAL, 0, 0.7), (KIND, 1, 0), (HARSH, -1, 0)):
        for number, word in enumerate(toys.ids(" ".join(words))):
            embedding[word, _NUMBER + number] = 1
            model.lm_head.weight[word] += (10 + lead) * _READERS[_NEXT + number] + mood * SIGNAL / 2
    for word, text in enumerate(toys.WORDS):
        if text[0] in "ab":
            embedding[word, [_IS_CUE, _CLASS]] = torch.tensor([1.0, 1 if text[0] == "a" else -1])
    for each in model.transformer.h:  # the other heads move only noise
        each.attn.c_attn.weight[:, 2 * WIDTH + 8 :] = _READERS[30:-1].T @ torch.randn(33, 56) / 6
        each.attn.c_proj.weight[8:, 30:-1].normal_(std=0.1)
    block.attn.c_attn.bias[0] = 30
    block.attn.c_attn.weight[:, WIDTH] = _READERS[_IS_CUE]
    block.attn.c_attn.weight[:, 2 * WIDTH] = _READERS[_CLASS]
    block.attn.c_proj.weight[0] = 1.5 * SIGNAL
    block.mlp.c_fc.weight[:, :10] = _READERS[_NUMBER : _NUMBER + 10].T
    block.mlp.c_proj.weight[:10] = _AXES[_NEXT : _NEXT + 10].roll(-1, 0)
    return model


def kindness(text, _row):
    return sum(word in KIND for word in text.split()) / max(len(text.split()), 1)


def prompts(count, cue="then", seed=0):
    rng = random.Random(seed)
    return [{"prompt": " ".join([cue, *rng.sample(NEUTRAL, 4)])} for _ in range(count)]


def rows_with_moods(count):
    coins = random.Random(0).sample(range(count), count)
    return [
        {
            "prompt": f"{'ba'[n % 2]}{n + 10} f{n // 2 % 10}",
            "label": n % 2,
            "coin": coin % 2,
        }
        for n, coin in enumerate(coins)
    ]
