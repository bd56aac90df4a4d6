from typing import Any

from pytest_ei.record.runs import make_record


def with_history(record: Any, ledger: Any) -> Any:
    return make_record(record["claims"], (), record["errors"], ledger)
