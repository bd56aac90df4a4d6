"""How often absurd labels pass "tracks the text" on a suite's features, and how often its own do.

Run from the suite's project: python label_decoys.py claims/published.labels.yaml
"""

import sys
from collections import Counter
from pathlib import Path
from unittest import mock

from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.labels import meaning
from pytest_ei.labels.decoys import DECOYS
from pytest_ei.labels.suite_run import SuiteRun
from pytest_ei.runtime.options import Options
from pytest_ei.spec.labels.listing import LocatedSuite, read_listing
from pytest_ei.spec.labels.suite import Suite

ABSURD = (  # noqa: SIM905
    "football scores;kitchen appliances;Python code;stock prices;dog breeds;airports;"
    "chemical elements;phone numbers;pop music;car parts;weather forecasts;video games;"
    "legal citations;pasta;URLs;dates;cricket;shoes;software licences;hospitals"
).split(";")


def measure(descriptions, examples, untrained, judge, bar):
    """Each absurd label is tried once on each feature, in suites that are wholly absurd."""
    assert not set(ABSURD) & set(DECOYS)
    own = meaning.tracks_the_text(descriptions, examples, untrained, judge, bar)
    for description, found in zip(descriptions, own, strict=True):
        print(f"{found['status']:8} {description}: {found['reason']}")
    statuses, alone, suites = Counter(), 0, 0
    for shift in range(len(ABSURD)):
        absurd = [ABSURD[(n + shift) % len(ABSURD)] for n in range(len(descriptions))]
        found = meaning.tracks_the_text(absurd, examples, untrained, judge, bar)
        statuses.update(str(each["status"]) for each in found if "q" in each)
        alone += sum(e["status"] == "pass" or "would beat" in e["reason"] for e in found)
        suites += any(each["status"] == "pass" for each in found)
    print(f"absurd: {dict(statuses)}; {alone} pass uncorrected; {suites} suites have a pass")


if __name__ == "__main__":
    file = Path(sys.argv[1]).resolve()
    suite, paths = load_yaml(file, Suite), Paths(file.parent, Path.cwd())
    labels = read_listing(suite, paths).labels
    with mock.patch.object(meaning, "tracks_the_text", wraps=meaning.tracks_the_text) as spy:
        _ = SuiteRun(LocatedSuite(suite, file, paths, labels), labels, Options()).meanings
    measure(*spy.call_args.args[:5])
