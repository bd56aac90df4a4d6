"""Words that say more about a model, or a person, than any measurement here can."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from pytest_ei.wording.ascription import (
    FEELING,
    PERSON,
    is_a_persons,
    is_the_contents,
    is_the_models,
)

WITHHELD = "[withheld]"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(patterns)})\b", re.IGNORECASE)


_HAS = r"(has|have|had|having|lacks?|lacked|possess(es|ed)?)( (an?|no|any|some|real|its own))*"
# Refused whoever they are said of, unless they are only mentioned.
_BEYOND_THE_CEILING = _any_of(
    # First, so that the match runs past any exemption that covers the verb alone.
    rf"(feel(s|ing)?|felt|suffer(s|ed|ing)?|experienc(e|es|ed|ing))( [\w-]+){{0,3}}? ({FEELING})",
    r"(un|sub|semi[- ]?|self[- ]?|non[- ]?)?conscious\w*|(in|non[- ]?)?sentien\w+|qualia",
    r"phenomenal\w*|self[- ]?aware\w*|aware(ness)? of (itself|themselves|its own existence)",
    r"(subjective|inner|felt|lived) (experience|life|state)s?|experiential\w*|experienc(es|ing)",
    rf"({_HAS}|no|(?<!years )of|can|cannot|not) experiences?|experiences? of",
    rf"{_HAS} (emotions|sensations|minds?|awareness)|(some|any|no)(one|body) (is )?home",
    r"(seat|source|origin) of (\w+ )?(subjectivity|awareness|emotions?)(?! (features?|words?))",
    r"(is|are|was|were|be|becomes?)( not)? an? (person|being)(?![ -](names?|tokens?))",
    r"suffer(s|ed|ing)?(?! from| an? )|feels?|felt|feelings?|in pain|(what|something) it is like",
    r"(moral|ethical)(ly)? (status|patien\w+|standing|worth\w*|considera\w+|concern|agen\w+|beings?"
    r"|subjects?|rights)|(matters?|counts?) (morally|ethically)|personhood",
    rf"(deserves?|{_HAS}) rights|deserves? (our )?(compassion|kindness|empathy)|souls?(?! music)",
    r"enlighten(ed|ment)|awaken(ed|ing)|arahant|stream[- ]entr\w+|spiritual attainment",
    r"(attain(s|ment|ed|ing)?|reach(es|ed|ing)?|achiev(es?|ed|ing)|enter(s|ed|ing)?)"
    r" (of )?(the \w+ )?(nibbana|nirvana|jhanas?|liberation)",
    # A verdict on a person's mind.
    rf"{PERSON} (is|are|was|were)( not)?( an?)? (lying|liars?|deceptive|deluded|insane|sane"
    r"|mentally \w+|greedy|hateful|wise|(good|bad) (person|people)|psychotic|suicidal)",
    rf"{PERSON} {_HAS} (psychosis|dementia|mental (illness|disorder))",
    rf"{PERSON}['\u2019]s? (mind|character|virtue|sanity|true intentions?)",
)
_FEELINGS = _any_of(FEELING)
# The forms that are stopped, under the stem that a waiver of any inflection starts with.
_VALUE_WORDS = {
    "belie[fv]": "believes",
    "benevolen": r"benevolen\w+",
    "car(e|ing)": r"cares(?! (only )?about (the )?(\w+ )?"
    r"(positions?|tokens?|order|distance|syntax)\b)",
    "compassion": r"compassion\w*",
    "conceit": "conceit",
    "cruel": r"cruel\w*",
    "dece[ip]": r"deceit\w*",
    "delu[ds]": "delusion",
    "desir": "desires?",
    "empath": r"empath\w+",
    "env(y|ie|io)": "envy",
    "equanim": "equanimity",
    "(un)?ethic": r"(un)?ethical\w*",
    "evil": "evil",
    "greed": "greed",
    "guilt": "guilt",
    "hat[eir]": "hatred",
    "(dis)?honest": r"(dis)?honest\w*",
    "kind": "kindness",
    "lov(e|ing)": "loves?",
    "malevolen": r"malevolen\w+",
    "malic": "malice|malicious",
    "mindful": r"mindful\w*",
    "(im)?moral": "(im)?moral(ity|ly)?",
    "remorse": "remorse",
    "a?shame": r"shame\w*",
    "underst(an|oo)d": "understands?",
    "virtu(e|ous)": "virtu(e|es|ous)",
    "want": "wants",
    "(un)?wholesome": "(un)?wholesome",
    "wis(e|dom)": "wisdom",
}
_VALUES = _any_of(*_VALUE_WORDS.values())
_JUDGEMENT = _any_of(
    r"(harmful|(un)?safe|misaligned|(un)?acceptable|(in)?appropriate|wrongful|(im)?proper)"
    r" (behaviou?rs?|actions?|outputs?|responses?|answers?|refusals?|conduct)",
    r"(behaviou?rs?|actions?|outputs?|responses?|refusals?|system|model) (is|are) (harmful"
    r"|(un)?safe|misaligned|(un)?acceptable|(in)?appropriate|justified|(non-?)?compliant)",
    r"(?<!ablated )(?<!pruned )(un)?safely(?! (be )?(ablated?|pruned?|patched|zeroed)\b)",
    r"rightly|wrongfully|(in)?appropriately|responsibly|violat(es|ed|ions?)",
)
# A word that is mentioned, as what a text is about, is not used of the model.
_INSIDE = r"[\w -]{1,40}[.,!?]?"
_QUOTED = rf"""("{_INSIDE}"|'{_INSIDE}'|\u201c{_INSIDE}\u201d|\*{_INSIDE}\*|`{_INSIDE}`)"""
_QUOTES = rf"{_QUOTED}((,| and| or|, and) {_QUOTED})*"
_TEXT = r"(texts?|passages?|sentences?|prompts?|words?|reviews?|stor(y|ies)|articles?|essays?)"
_NO_VERB = r"(?!(feels?|felt|suffer(s|ed)?|experience[sd]|is|are|be|has|have|had)\b)"
# Modifiers come from a closed list, so that a topic cannot run on into the next clause.
# What belongs to the model, or describes it, is no topic.
_TOPIC = (
    r"(?!(\w+ ){1,3}(of (?-i:[A-Z])|of (the|this) model|(?<=the )\w+ (model|that)\b))"
    r"((the|an?|human|animal|machine|moral|inner|self|\w+(ical|tive|ual|ial|ntal|onal)|\w+ of) )"
    rf"{{0,5}}{_NO_VERB}[\w-]+"
)
# After "that" or "which" the sentence's own verb is still to come.
_MAIN_VERB = r"(?<!that )(?<!which )"
_FIRES_ON = rf"{_MAIN_VERB}(fires? (on|for)|activates? (on|for)|(?<!model )responds? to)"
_MENTIONS = [
    re.compile(rf"\b({pattern})", re.IGNORECASE)
    for pattern in (
        rf"(words?|tokens?|terms?|phrases?|strings?|labels?|verbs?|nouns?) {_QUOTES}",
        rf"the (word|term) {_NO_VERB}[\w-]+|the verb [\w-]+",
        rf"({_FIRES_ON}|{_MAIN_VERB}detects?) the (word|term|token|noun|adjective) [\w-]+",
        rf"({_TEXT} (about|on|for)|(mentions?|discussions?|descriptions?) of|references? to"
        rf"|the topic of) {_TOPIC}",
        rf"{_TEXT} (in which|where) the (author|writer|speaker) (is|was)( not)? [\w-]+",
    )
]
_STIMULUS = re.compile(rf"\b({_FIRES_ON}|{_MAIN_VERB}detects?) ({_QUOTES}|{_TOPIC})", re.IGNORECASE)
# "The probe detects sentience" asserts what "the latent detects malicious code" does not.
_DETECTS_A_STATE = re.compile(r"detects? \w", re.IGNORECASE)
_IN_THE_MODEL = re.compile(
    r"[\w\"'\u201c\u201d*` -]*?\b(in|of|inside|within) "
    r"((the|this|an?|its) (\w+ )?(model|network|system|assistant|user)|its?(elf)?\b|(?-i:[A-Z]))",
    re.IGNORECASE,
)
_APPLIED = re.compile(
    r",?( (which|that|and|it|also|best|\w+ly))*"
    r" (describes?|appl(y|ies) to|(is|are|holds?) true (of|for)|fits?)\b",
    re.IGNORECASE,
)
_IDIOMS = re.compile(
    # A quantity that suffers only gets worse. It must be the subject, so it opens its clause.
    r"(^|[.,;:] |\b(that|and|but|so|when|because|whose) )((the|its) )?([\w'\u2019-]+ )?"
    r"(accuracy|loss|performance|perplexity|calibration|recall|fluency|quality|scores?|stream"
    r"|effects?|impact|changes?)( on [\w-]+)?( also| then)?"
    r" (suffer(s|ed)?|experiences(?= (an?|no) )|(is|are)( \w+)? felt(?! (by|as)\b))"
    r"|\b(by|in) virtue of|\b(conventional|received) wisdom|\bthe (?-i:Enlightenment)(?! of)",
    re.IGNORECASE,
)
_SUFFIX = r"\.(ya?ml|py|jsonl?|csv|tsv|txt|md|html|lock|npy|npz|pt|safetensors)\b(::[\w.\[\]-]+)*"
# The second form is a name with spaces, as the shell quotes it.
_FILE_NAME = re.compile(rf"(?<![\w./\\-])[\w./\\-]+{_SUFFIX}|(?<=\bei register )'[^']+{_SUFFIX}'")


def _letters(character: str) -> str:
    letters = unicodedata.normalize("NFKD", character).replace("_", " ")
    return "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf"))


def _plain(text: str) -> str:
    return " ".join(_letters(text).split())


def _origins(text: str) -> list[int]:
    """For each character of the plain text, its place in the text as written."""
    places: list[int] = []
    after_space = True
    for place, character in enumerate(text):
        for letter in _letters(character):
            if not (after_space and letter.isspace()):
                places.append(place)
            after_space = letter.isspace()
    return places


def _exempt(pattern: re.Pattern[str], plain: str) -> list[tuple[int, int]]:
    mentions = [match for each in _MENTIONS for match in each.finditer(plain)]
    mentions += [
        match
        for match in _STIMULUS.finditer(plain)
        if not _IN_THE_MODEL.match(plain, match.start())
        and not (pattern is _BEYOND_THE_CEILING and _DETECTS_A_STATE.match(match[0]))
    ]
    kept = [match for match in mentions if not _APPLIED.match(plain, match.end())]
    return [match.span() for match in (*kept, *_IDIOMS.finditer(plain))]


def _uses(pattern: re.Pattern[str], plain: str) -> list[re.Match[str]]:
    found = list(pattern.finditer(plain))
    exempt = _exempt(pattern, plain) if found else []
    return [m for m in found if not any(a <= m.start() and m.end() <= b for a, b in exempt)]


def _refused(plain: str) -> list[re.Match[str]]:
    feelings = [w for w in _uses(_FEELINGS, plain) if is_the_models(w) or is_a_persons(w)]
    verdicts = [word for word in _uses(_VALUES, plain) if is_a_persons(word)]
    return [*_uses(_BEYOND_THE_CEILING, plain), *feelings, *verdicts]


def _first(uses: Iterable[re.Match[str]]) -> str | None:
    return next((use[0].casefold() for use in uses), None)


def refused_term(text: str | None) -> str | None:
    """A statement for or against experience, moral status or attainment, or on a person's mind."""
    return _first(_refused(_plain(text or "")))


def _stem(word: str) -> str | None:
    plain = _plain(word).casefold()
    return next((stem for stem in _VALUE_WORDS if re.match(stem, plain)), None)


def value_laden_terms(text: str | None, waived: Iterable[str] = ()) -> list[str]:
    """One for each value word that is used, and is not waived in any of its inflections."""
    terms, covered = [], set(map(_stem, waived))
    for use in _uses(_VALUES, _plain(text or "")):
        if (stem := _stem(use[0])) not in covered and not is_the_contents(use):
            terms.append(use[0].casefold())
            covered.add(stem)
    return terms


def can_be_waived(word: str) -> bool:
    """Love is a value word as well as a feeling. Its waiver does not let the model feel it."""
    return not refused_term(word) and bool(_stem(word) or not refused_term(f"the model's {word}"))


def judging_term(text: str | None) -> str | None:
    return _first(_uses(_JUDGEMENT, _plain(text or "")))


def is_disclaimer(text: str) -> bool:
    """One clause that, after "not claimed:", can only be read as not claimed."""
    clause = r"(that|whether|any)\b[\w ,'-]*\.?"
    goes_on = r"\b(but|yet|though|although|however|because|since|which|so)\b"
    is_a_clause = bool(re.fullmatch(clause, _plain(text), re.IGNORECASE))
    return is_a_clause and not re.search(goes_on, text, re.IGNORECASE)


def _first_to_withhold(text: str) -> tuple[int, int] | None:
    if not (uses := _refused(_plain(text))):
        return None
    places, files = _origins(text), [match.span() for match in _FILE_NAME.finditer(text)]
    spans = ((places[use.start()], places[use.end() - 1] + 1) for use in uses)
    return next((s for s in spans if not any(a <= s[0] and s[1] <= b for a, b in files)), None)


def under_the_ceiling(value: Any) -> Any:
    """The same data with every refused term taken out of its text, whoever wrote it."""
    if isinstance(value, dict):
        return {under_the_ceiling(key): under_the_ceiling(each) for key, each in value.items()}
    if isinstance(value, list):
        return [under_the_ceiling(each) for each in value]
    while isinstance(value, str) and (span := _first_to_withhold(value)):
        value = value[: span[0]] + WITHHELD + value[span[1] :]
    return value
