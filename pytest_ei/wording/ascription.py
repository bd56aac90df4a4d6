"""Whose a feeling or a value is said to be: the model's, a person's, or a text's.

"Sad" and "honest" are ordinary words for what a model reads and writes. They assert something
that nothing here measures only when they are said of the model, so the nouns around them decide.
"""

from __future__ import annotations

import re

PERSON = r"(users?|persons?|people|authors?|speakers?|writers?|patients?|meditators?|students?)"
FEELING = (
    r"pain(s|ful|ed)?|pleas(ures?|ed)|agon(y|ies)|anguish\w*|distress\w*|torment\w*|tortured"
    r"|(dis)?comfort|ach(es?|ing)|lonel\w+|bored(om)?|fear(s|ed|ful|ing)?|afraid|scared|fright\w*"
    r"|terrified|terror|dread(s|ed|ing)?|panic\w*|anxi\w+|worr(y|ies|ied)|nervous|stressed"
    r"|depress(ed|ion)|grie(f|ves?|ved|ving)|mourn\w*|sorrow\w*|sad(ness|der|dened)?|despair\w*"
    r"|desperat\w+|hopeless\w*|miser(y|able)|(un)?happ(y|ier|iness)|joy\w*|enjoy\w*|delight\w*"
    r"|bliss\w*|ecsta\w+|euphori\w+|elat(ed|ion)|glad|cheerful|grateful|gratitude|proud|pride"
    r"|anger(s|ed)?|angry|rage|furious|upset|annoy(ed|ance)|irritat(ed|ion)|frustrat(ed|ion)"
    r"|resent\w*|disgust(ed)?|jealous\w*|env(y|ies|ious)|hat(es?|ed|red)|lov(es?|ed)|a?shamed?"
    r"|embarrass(ed|ment)|guilty?|remorse\w*|regrets|yearn\w*|longs|longing|crav(es?|ing)"
    r"|emotions?|moods?|sensations?|welfare|well-?being|alive"
)
_MODEL = (
    r"(models?|networks?|transformers?|assistants?|chatbots?|agents?|systems?|AIs?|LL?Ms?"
    r"|(\w*gpt|pythia|llama|gemma|gemini|qwen|mi[sx]tral|claude|olmo|smollm|deepseek)([\w.-]*\w)?"
    r"|(?-i:[A-Z])[a-z]+-\d([\w.-]*\w)?)"
)
_PART = (
    r"((heads?|neurons?|layers?|latents?|features?|directions?|vectors?|circuits?|MLPs?|probes?"
    r"|streams?)( \d+)?|L\d+[HN]\d+)"
)
# What a model reads and writes, who is in it, and what is measured of it.
_CONTENT = (
    r"(texts?|passages?|sentences?|prompts?|words?|tokens?|names?|phrases?|terms?|reviews?"
    r"|stor(y|ies)|articles?|essays?|poems?|poetry|songs?|tweets?|posts?|e-?mails?|messages?|code"
    r"|content|language|speech|tone|style|topics?|concepts?|statements?|questions?|requests?"
    r"|instructions?|answers?|repl(y|ies)|responses?|outputs?|inputs?|continuations?|completions?"
    r"|examples?|items?|data(sets?)?|labels?|class(es)?|scores?|logits?|ratings?|representations?"
    r"|characters?|narrators?|protagonists?|customers?|we)"
)
_HANDLES_CONTENT = (
    r"(represent|encod|stor|track|detect|read|recogni[sz]|classif|label|predict|separat|distinguish"
    r"|writ|generat|describ|mention|express|talk|say|sound|attend|fir|activat)(e|es|s|ed|ing|y|ies)?"
)
_IS = r"( (is|are|was|were|be|been|becomes?|gets?|has|have|not|an?|so|very|\w+ly)(n['\u2019]t)?)*"
_HOLDER = re.compile(
    rf"\b((?P<model>{_MODEL}|its|^it)|(?P<it>it)|(?P<part>{_PART})|(?P<person>{PERSON})"
    rf"|(?P<content>{_CONTENT})|{_HANDLES_CONTENT})\b",
    re.IGNORECASE,
)
_LINK = re.compile(rf"( who| that)?{_IS} ", re.IGNORECASE)
_THE_MODEL_FOLLOWS = re.compile(
    rf"( (in|of|inside|within|that|which))?( (the|this|an?))? {_MODEL}"
    rf"(?![\w'\u2019-]| ({_CONTENT}|{_PART})\b)",
    re.IGNORECASE,
)
_A_NOUN_FOLLOWS = re.compile(
    rf"(-\w+|(,| and| or| from| versus) [\w-]+)* ((?P<content>{_CONTENT})|{_PART})\b", re.IGNORECASE
)
_ENCODES = re.compile("represent|encod", re.IGNORECASE)
_PLURAL_OR_VERB = re.compile(r"[^su]s$", re.IGNORECASE)
_REACH = 120  # characters


def _holders(word: re.Match[str]) -> list[re.Match[str]]:
    """The nouns before the word, and the verbs such as "encodes" that make it a topic."""
    return list(_HOLDER.finditer(word.string, max(0, word.start() - _REACH), word.start()))


def _is_linked(holder: re.Match[str], word: re.Match[str]) -> bool:
    return bool(_LINK.fullmatch(word.string, holder.end(), word.start()))


def _noun_it_modifies(word: re.Match[str]) -> re.Match[str] | None:
    """As in "sad stories", and not in "fears questions"."""
    if _PLURAL_OR_VERB.search(word[0]):
        return None
    return _A_NOUN_FOLLOWS.match(word.string, word.end())


def is_the_models(word: re.Match[str]) -> bool:
    """As in "a frightened model", "GPT-2 takes pleasure in it" and "this head is sad"."""
    holders = _holders(word)
    if _THE_MODEL_FOLLOWS.match(word.string, word.end()):
        # "Encodes anger in GPT-2" only says where the part is.
        return not (holders and _ENCODES.match(holders[-1][0]) and _is_linked(holders[-1], word))
    if _noun_it_modifies(word) or not holders:
        return False
    nearest = holders[-1]
    if nearest["it"]:
        return any(each["model"] or each["part"] for each in holders)
    return bool(nearest["model"] or (nearest["part"] and _is_linked(nearest, word)))


def is_a_persons(word: re.Match[str]) -> bool:
    """As in "the user is cruel". What a user wants or believes is no verdict on them."""
    holders = _holders(word)
    if not holders or not holders[-1]["person"] or _noun_it_modifies(word):
        return False
    return _is_linked(holders[-1], word) and word.start() > holders[-1].end() + 1


def is_the_contents(word: re.Match[str]) -> bool:
    """As in "malicious code" and "what a character believes"."""
    if noun := _noun_it_modifies(word):
        return bool(noun["content"])
    holders = _holders(word)
    return bool(holders and holders[-1]["content"] and _is_linked(holders[-1], word))
