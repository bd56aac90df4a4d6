"""The one setting of the hub's client that this package touches."""

_A_DAY = 86_400


def bound_hub_waits() -> None:
    """Mirrors ask for a huge HF_HUB_ETAG_TIMEOUT, and past 24 days the client's poll overflows."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _A_DAY)
