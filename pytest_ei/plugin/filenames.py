"""Which files hold claims and label suites."""


def is_claim_file(name: str) -> bool:
    return name.casefold().endswith((".claim.yaml", ".claim.yml"))


def is_suite_file(name: str) -> bool:
    return name.casefold().endswith((".labels.yaml", ".labels.yml"))
