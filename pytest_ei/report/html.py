"""The HTML report: one file, which asks for nothing outside itself."""

from __future__ import annotations

import hashlib
import re
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files

from markupsafe import Markup, escape

from pytest_ei.record.checks import CheckEntry
from pytest_ei.record.contents import DECLARED_GATES, by_setting_and_prediction, checks_of, steps
from pytest_ei.record.entries import ClaimEntry, Record
from pytest_ei.report import figures
from pytest_ei.report.templating import environment
from pytest_ei.report.words import without_controls
from pytest_ei.verdict import STEPS, Gate

_MARKED_TOKEN = re.compile(r"«([^«»]*)»")


def render(record: Record) -> str:
    columns = [step for step in STEPS if any(step in steps(c) for c in record["claims"])]
    return page("report.html.jinja", record=record, columns=columns)


def page(template: str, **values: object) -> str:
    style, script = (
        (files(__package__) / "templates" / name).read_text(encoding="utf-8")
        for name in ("report.css", "labels.js")
    )
    policy = (
        f"default-src 'none'; img-src data:; style-src {_allowed(style)}; "
        f"script-src {_allowed(script)}; base-uri 'none'; form-action 'none'"
    )
    made = environment(html=True)
    made.filters |= {"as_image": _as_image, "highlighted": _highlighted, "number": _number}
    made.globals |= {"figures": figures, "grid": _grid, "DECLARED": DECLARED_GATES}
    return made.get_template(template).render(
        policy=policy, style=Markup(style), script=Markup(script), **values
    )


def _allowed(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


def _as_image(svg: str) -> str:
    # As an image, a figure can run no script, and its ids and styles stay its own.
    return f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"


def _highlighted(text: str) -> Markup:
    return Markup(_MARKED_TOKEN.sub(r"<mark>\g<0></mark>", str(escape(without_controls(text)))))


def _number(value: float | None, percent: bool = False) -> str:
    if not isinstance(value, int | float):
        return "n/a"
    if percent:
        return f"{value:.0%}"
    return f"{value:.0f}" if isinstance(value, int) or abs(value) >= 100 else f"{value:#.3g}"


def _grid(claim: ClaimEntry, repeats: Sequence[CheckEntry]) -> dict[str, object]:
    """Each setting by each prediction."""
    cells = by_setting_and_prediction(repeats)
    claimed = dict(enumerate(checks_of(claim, Gate.INTERVENTION)))
    titles = {n: claim["predicts"][n]["title"] for n in sorted({n for _, n in cells})}
    columns = {n: [c for c in repeats if c["details"]["prediction"] == n] for n in titles}
    drawings = (figures.of_repeats(titles[n], claimed.get(n), columns[n]) for n in titles)
    return {
        "titles": titles.values(),
        "shares": [any("means" in c["details"] for c in columns[n]) for n in titles],
        "rows": {setting: [cells.get((setting, n)) for n in titles] for setting, _ in cells},
        "drawings": [each for drawn in drawings for each in drawn],
    }
