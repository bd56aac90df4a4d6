"""The released record, changed in ways that keep it consistent, and `ei` run in this process."""

import json
from pathlib import Path

from pytest_ei.cli.main import main
from pytest_ei.verdict import Finding

RELEASED = Path(__file__).parents[1] / "released/record.json"


class Desk:
    """A folder with a record to change, and `ei` to run on it."""

    def __init__(self, capsys):
        self.capsys, self.record = capsys, json.loads(RELEASED.read_text())
        Path("old.json").write_bytes(RELEASED.read_bytes())

    def claim(self, name):
        return next(c for c in self.record["claims"] if c["id"] == f"claims/{name}.claim.yaml")

    def check(self, name, gate, index=0):
        return self.claim(name)["gates"][gate]["checks"][index]

    def demote(self, name, gate, status, disposition, index=0):
        self.check(name, gate, index)["status"] = self.claim(name)["gates"][gate]["status"] = status
        self.claim(name)["disposition"] = disposition

    def unregister(self, name, status="unregistered", changed=()):
        self.demote(name, "intervention", "unknown", "correlate", index=-1)
        self.claim(name)["registration"] |= {"status": status, "changed": list(changed)}

    def ladder(self, name, **rungs):
        checks = [Finding(kind, status, f"{kind} was tried") for kind, status in rungs.items()]
        checks = [check.to_record() for check in checks]
        self.claim(name)["ladder"] = {"status": "unknown", "kind": "measured", "checks": checks}

    def ei(self, *arguments):
        Path("record.json").write_text(json.dumps(self.record))
        code = main(list(arguments))
        self.out, self.err = self.capsys.readouterr()
        return code
