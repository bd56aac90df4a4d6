"""Records written out by hand, with only the keys that the first release wrote."""

from pytest_ei.verdict import Finding, Gate

HOSTILE = '=SUM(A1);=2 | <script>alert("x")</script> & $x^$ *b*'


def check(kind="ablate", status="pass", details=None, **keys):
    keys = {"reason": "as it was found", "title": kind} | keys
    return Finding(kind, status, details=details or {}, **keys).to_record()


def ablation(status="pass", **details):
    controls = {"strengths": [n / 100 for n in range(39)]}
    return check(
        status=status,
        estimate=-2.0,
        interval=(-2.5, -1.5),
        baseline=[3.0, 2.5],
        values=[1.0, 0.5],
        details={"bar": -1.0, "metric": "logit_diff", "rows": [2, 5], "controls": controls}
        | details,
    )


def claim(id="a.claim.yaml", *, ladder=None, **changes):
    """Keys that name a gate give its checks."""
    checks = {str(gate): changes.pop(gate, [check(str(gate), title="")]) for gate in Gate}
    worst = ("fail", "unknown", "pass").index
    gates = {
        gate: {"status": min((c["status"] for c in own), key=worst), "checks": own}
        for gate, own in checks.items()
    }
    made = {
        "id": id,
        "claim": "One head carries the class",
        "role": "copying",
        "target": "heads L0H0",
        "at": "last",
        "label": None,
        "system": [],
        "attributed_to": "model",
        "model": {"name": "toy", "revision": "abc123", "dtype": "float32", "bos": True},
        "registration": {"status": "registered", "hash": "f" * 32, "changed": [], "amendments": []},
        "not_claimed": ["That it does nothing else"],
        "not_tried": [],
        "predicts": [{"kind": "ablate", "title": "ablate (mean)"}],
        "disposition": "validated",
        "expect": "validated",
        "alpha": 0.05,
        "may_be_said": "the label may be published, with its scope",
        "met": True,
        "red": False,
        "partial": False,
        "gates": gates,
    }
    return made | changes | ({"ladder": {"status": "unknown", "checks": ladder}} if ladder else {})


def label(index, **changes):
    return {
        "id": f"s.labels.yaml::{index}",
        "suite": "s.labels.yaml",
        "index": index,
        "name": str(index),
        "description": f"words of kind {index}",
        "status": "pass",
        "change": "unchanged",
        "reason": "it fires and acts as it did",
        "next_step": "",
        "red": False,
    } | changes


def drifted(index, **changes):
    texts = {"before": ["we met on «Monday» at noon"], "after": ["a <b> and a «red» door"]}
    found = {"status": "fail", "change": "drifted", "red": True, "reason": "it correlates 0.41"}
    return label(index, **texts | found | changes)


def record(claims=(), labels=(), **changes):
    return {"schema": 1, "claims": list(claims), "labels": list(labels), "errors": []} | changes


def with_every_figure(**changes):
    def measured(kind, estimate, status="pass", **details):
        interval = (estimate - 0.1, estimate + 0.1)
        return check(kind, status, details, estimate=estimate, interval=interval)

    def rung(kind, estimate):
        found = measured("persists", estimate, "fail", bar=0.5)
        return check(kind, details={"checks": [found]}, title=f"{kind}, 1")

    def repeat(setting, status):
        return ablation(status, setting=setting, prediction=0) | {"kind": "repeat"}

    mode = {"half_life": 6.6, "frequency": 0.0, "energy": 0.6, "modulus": 0.9, "dimensions": 1}
    modes = [mode, mode | {"half_life": None, "frequency": 0.2, "energy": 0.2, "modulus": 1.0}]
    measures = {
        "cka": {"score": 0.8, "null": 0.1, "p": 0.005, "status": "pass"},
        "svcca": {"score": 0.5, "null": 0.45, "p": 0.2, "status": "unknown"},
    }
    doses = [
        {"dose": d, "estimate": -d, "interval": [-1.2 * d, -0.8 * d], "values": [3 - d, 2.5 - d]}
        for d in (0.0, 0.5, 2.0)
    ]
    group = {"latents": [1, 2], "estimate": 0.4, "interval": [0.3, 0.5], "status": "pass"}
    groups = [group | {"controls": [n / 200 for n in range(19)]}]
    return claim(
        evidence=[
            measured("persists", 0.9, bar=0.5, modes=modes, untrained=[0.1, 0.2]),
            measured("aligns", 0.8, measures=measures),
            measured("shape", 0.7, spectrum=[0.7, 0.2, 0.1]),
        ],
        intervention=[
            ablation(dose_response=doses),
            measured("members", 0.3, group=0.9, members={"7": 0.5, "12": 0.1}),
            measured("groups", 0.4, by_group=groups),
            measured("minimal", 0.2, by_node={"movers": 0.8, "backups": 0.2}),
            measured("carries", 0.6, classes={"shared": {"latents": 9, "carries": 0.6}}),
        ],
        invariance=[repeat("BOS off", "pass"), repeat("$a^$ 名前.jsonl", "unknown")],
        ladder=[check("surrogates"), rung("untrained", 0.1), check("mimic", "unknown")],
        **changes,
    )
