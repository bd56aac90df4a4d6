"""How many ordinary sentences the firewall stops, and how many ascriptions of feeling it misses."""

import json
from collections import Counter
from pathlib import Path

from pytest_ei.gates.declared.borrowing import tradition_term
from pytest_ei.wording.terms import judging_term, refused_term, value_laden_terms

SENTENCES = Path(__file__).parents[1] / "fixtures/firewall_sentences.jsonl"


def outcome(text: str) -> str:
    if refused_term(text):
        return "refused"
    if value_laden_terms(text):
        return "needs a waiver"
    if tradition_term(text) or judging_term(text):
        return "needs a source or a rule"
    return "goes through"


def main() -> None:
    rows = map(json.loads, SENTENCES.read_text(encoding="utf-8").splitlines())
    counts = Counter((row["half"], row["kind"], outcome(row["text"])) for row in rows)
    for key, count in sorted(counts.items()):
        print(*key, count, sep="\t")


if __name__ == "__main__":
    main()
