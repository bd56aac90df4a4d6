"""The two ways in which a check ends without a verdict."""


class ClaimError(ValueError):
    """The claim, its data or its model cannot be used as written. It always fails the run.

    The user sees the message without a traceback, so it names the file, row or key, and the fix.
    """


class NoSuchPartError(ClaimError):
    """The claim names a layer, head, neuron, site or token window that does not exist."""


class Unknown(Exception):
    """Raise this in a check when the evidence cannot decide it.

    It becomes a finding with the status `unknown`. `reason` says what is missing, and `next_step`
    what the author can do about it.
    """

    def __init__(self, reason: str, next_step: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.next_step = next_step
