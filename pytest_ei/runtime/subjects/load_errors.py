"""Says in one line why a model did not load, and what to do."""

from __future__ import annotations

import errno
from collections.abc import Iterator

from huggingface_hub import errors as hub
from safetensors import SafetensorError

_UNREACHABLE = (
    hub.LocalEntryNotFoundError,
    hub.OfflineModeIsEnabled,
    ConnectionError,
    TimeoutError,
)


def loading_fault(error: BaseException) -> str:
    causes = list(_causes(error))

    def any_is(*kinds: type[BaseException]) -> bool:
        return any(isinstance(cause, kinds) for cause in causes)

    # The hub's downloader gives the system's words and not its number.
    if any(
        getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or "No space left" in str(cause)
        for cause in causes
    ):
        return "the disk is full; free some space, or set HF_HOME to a folder on another disk"
    if any_is(hub.GatedRepoError):
        return "it is gated; accept its terms on the hub, then run `hf auth login`"
    if any_is(hub.RepositoryNotFoundError, hub.RevisionNotFoundError):
        return "the hub has no such model or revision; check `source` and `revision`"
    if any_is(*_UNREACHABLE) or any(type(c).__module__.startswith("httpx") for c in causes):
        return "it is not downloaded and the hub cannot be reached; connect, or name a folder"
    if any_is(SafetensorError):
        return "its weights file is damaged or cut short; delete it, and download or save it again"
    said = next(iter(str(error).splitlines()), type(error).__name__)
    return (
        f"{said} It must be a causal language model with safetensors weights; "
        "`allow_pickle: true` admits older files."
    )


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
