"""Which model a claim is about: a pin under `models/`, a hub id, a folder or an object."""

from __future__ import annotations

import json
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import PlainValidator, field_validator

from pytest_ei.errors import ClaimError
from pytest_ei.files.digests import file_digest
from pytest_ei.files.functions import FunctionName
from pytest_ei.files.hub import bound_hub_waits
from pytest_ei.files.imports import describe_file
from pytest_ei.files.paths import Paths
from pytest_ei.files.yaml_file import load_yaml
from pytest_ei.frozen import Frozen, OneOrMore, Text, suggest
from pytest_ei.spec.models.sources import SourceHandle, Stored

_ADAPTER_CONFIG = "adapter_config.json"
_HALF_PRECISION = ("bfloat16", "float16")


class Model(Frozen):
    """Where a model comes from and how it is run, as a claim or a file in `models/` states it.

    `resolve_model` makes `source` exact. Registration hashes that one, and the runtime loads it.
    """

    positional = "source"

    source: Any  # a hub id, a folder, a model, an activation source, or a function that makes one
    revision: Text | None = None
    # `auto` is the checkpoint's own. A model in memory keeps its own unless one is given.
    dtype: Literal["float32", "bfloat16", "float16", "auto"] = "float32"
    bos: bool = True
    tokenizer: Any = None  # for a model in memory
    allow_pickle: bool = False
    checkpoints: Annotated[tuple[Text, ...], OneOrMore] = ()  # other revisions, or folders

    @field_validator("source")
    @classmethod
    def _loadable(cls, source: Any) -> Any:
        if hasattr(source, "trajectory"):
            return SourceHandle(source)
        if not (isinstance(source, str | Path | SourceHandle) or callable(source)):
            raise ValueError(
                "give a hub id, a folder, a model, an object with a `trajectory` method, "
                "or a function that returns one of the last two"
            )
        return source

    @property
    def in_memory(self) -> bool:
        return not isinstance(self.source, str | Path)

    @property
    def registered_dtype(self) -> str:
        """The one that is given. That of a model in memory shows in its weights."""
        return self.dtype if "dtype" in self.model_fields_set else "float32"

    @property
    def is_source(self) -> bool:
        """Whether, once resolved, it is an activation source and not a language model."""
        return isinstance(self.source, SourceHandle)

    @property
    def is_stored(self) -> bool:
        return self.is_source and isinstance(self.source.source, Stored)


ModelLike = Annotated[
    str | Model,
    PlainValidator(lambda value: value if isinstance(value, str) else Model.parse(value)),
]


def model_name(model: str | Model) -> str | None:
    """A short name, unless it is an object."""
    named = model if isinstance(model, str) else model.source
    return Path(named).name if isinstance(named, str | Path) else None


def listed_checkpoints(model: str | Model, paths: Paths) -> tuple[str, ...]:
    return (_from_name(model, paths)[0] if isinstance(model, str) else model).checkpoints


def checkpoint_of(model: str | Model, name: str, paths: Paths) -> Model:
    """One of the checkpoints that the model lists, resolved."""
    if isinstance(model, str):
        model, paths = _from_name(model, paths)
    if name not in model.checkpoints:
        raise ClaimError(f"the model lists no checkpoint `{name}`; add it to its `checkpoints`")
    on_hub = not (model.in_memory or paths.look_for(model.source) or paths.look_for(name))
    where = {"revision": name} if on_hub else {"source": Path(name), "tokenizer": None}
    return resolve_model(model.but(checkpoints=(), **where), paths)


def beside(own: str | Model, other: str | Model, paths: Paths) -> Model:
    """Another model, resolved. A name is first looked for among the checkpoints of `own`."""
    if isinstance(other, str) and other in listed_checkpoints(own, paths):
        return checkpoint_of(own, other, paths)
    return resolve_model(other, paths)


def resolve_model(model: str | Model, paths: Paths) -> Model:
    """The model with its source and dtype made exact.

    The source is then a folder's full path, a hub commit, or an object.
    """
    if isinstance(model, str):
        model, paths = _from_name(model, paths)
    exact = _with_exact_source(model, paths)
    if model.dtype == "auto":
        return exact.but(dtype=_own_dtype(exact))
    if "dtype" in model.model_fields_set:
        return exact.but(dtype=model.dtype)
    if exact.in_memory:
        keys = dict(exact) | {"dtype": _own_dtype(exact)}
        return Model.model_construct(exact.model_fields_set - {"dtype"}, **keys)
    return exact


def _own_dtype(model: Model) -> str:
    """float32, unless the model is in half precision or its config.json says so."""
    if model.in_memory:
        network = getattr(model.source, "original_model", model.source)
        own = str(getattr(network, "dtype", None)).removeprefix("torch.")
        return own if own in _HALF_PRECISION else "float32"
    model = adapter_base(model.but(dtype="float32")) or model
    is_folder = isinstance(model.source, Path)
    file = (model.source if is_folder else _snapshot(model.source, model.revision)) / "config.json"
    try:
        config = json.loads(file.read_text("utf-8"))
        sections = config, config.get("text_config") or {}
        stated = [each.get(key) for each in sections for key in ("dtype", "torch_dtype")]
    except (OSError, ValueError, AttributeError, RecursionError):
        raise ClaimError(
            f"`dtype: auto` reads {file}, which is missing or is not a JSON object; "
            "mend it, or name the dtype"
        ) from None
    own = next(filter(None, stated), "")
    return own if own in _HALF_PRECISION else "float32"


def _with_exact_source(model: Model, paths: Paths) -> Model:
    if model.in_memory:
        return model if model.is_source or hasattr(model.source, "state_dict") else _built(model)
    file, _, function = str(model.source).partition(".py:")
    if function or file.endswith(".npz"):
        found = paths.find(f"{file}.py" if function else file).resolve()
        return _from_file(model, found, function, file_digest(found))
    folder = paths.look_for(model.source)
    if folder is not None and folder.is_dir():
        return model.but(source=folder.resolve(), revision=None)
    if isinstance(model.source, Path) or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", model.source):
        raise ClaimError(
            f"model `{model.source}`: no such folder in {paths.folder} or {paths.root}; "
            "give the path of a saved model, or a hub id such as openai-community/gpt2"
        )
    return model.but(revision=_commit(model.source, model.revision))


def adapter_base(model: Model) -> Model | None:
    """The resolved base of a resolved folder or hub repository that holds only an adapter."""
    if model.in_memory:
        return None
    folder = model.source
    if not isinstance(folder, Path):
        try:
            folder = _snapshot(model.source, model.revision)
        except ClaimError:  # a pinned commit is known offline, and loading it says what is amiss
            return None
    if (folder / "config.json").is_file() or not (file := folder / _ADAPTER_CONFIG).is_file():
        return None
    try:
        stated = json.loads(file.read_text("utf-8"))
        source = stated["base_model_name_or_path"]
    except (ValueError, KeyError, TypeError):
        source = None
    if not (source and isinstance(source, str)):
        raise ClaimError(f"{file} must name the adapter's base in `base_model_name_or_path`")
    base = model.but(source=source, revision=stated.get("revision"), checkpoints=())
    try:
        if ".py:" in source or source.endswith(".npz"):  # a download may not name code to run
            raise ClaimError(f"`{source}` is not a hub id or a folder")
        base = resolve_model(base, Paths(folder.parent, Path.cwd()))
    except ClaimError as error:
        raise ClaimError(f"{file} names a base that cannot be used: {error}") from error
    if isinstance(base.source, Path) and not (base.source / "config.json").is_file():
        raise ClaimError(
            f"{file} names the base `{source}`, which holds no config.json; "
            "name a whole model's folder or hub id in `base_model_name_or_path`"
        )
    return base


def _from_name(name: str, paths: Paths) -> tuple[Model, Paths]:
    if pin := paths.pin(name):
        return load_yaml(pin, Model), Paths(pin.parent, paths.root)
    if "/" in name or ".py:" in name or name.endswith(".npz") or paths.look_for(name):
        return Model(source=name), paths
    pins = [pin.stem for base in (paths.folder, paths.root) for pin in base.glob("models/*.yaml")]
    hint = f"; {suggest(name, set(pins))}" if pins else ""
    raise ClaimError(
        f"model `{name}`: there is no models/{name}.yaml. Write one that holds "
        f"`source: HUB_ID`, or give `model: {{source: HUB_ID}}`{hint}"
    )


@cache
def _built(model: Model) -> Model:
    made = model.source()
    network, tokenizer = made if isinstance(made, tuple) else (made, model.tokenizer)
    return model.but(source=network, tokenizer=tokenizer)


@cache
def _from_file(model: Model, file: Path, function: str, _content: str) -> Model:
    if not function:
        return model.but(source=Stored.read(file))
    make = FunctionName(f"{file.name}:{function}").load(Paths(file.parent, file.parent))
    built = _built(model.but(source=make))
    if not built.is_source:
        return built
    # The file's classes have no module by which their code could be found again.
    return built.but(source=SourceHandle(built.source.source, describe_file(file)))


def _commit(repository: str, revision: str | None) -> str:
    if revision and re.fullmatch(r"[0-9a-f]{40}", revision):
        return revision
    return _snapshot(repository, revision).name


@cache
def _snapshot(repository: str, revision: str | None) -> Path:
    """The hub's cache files each download under its commit, and answers offline too."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    bound_hub_waits()
    try:
        try:
            return Path(hf_hub_download(repository, "config.json", revision=revision)).parent
        except EntryNotFoundError:
            return Path(hf_hub_download(repository, _ADAPTER_CONFIG, revision=revision)).parent
    except Exception as error:
        raise ClaimError(
            f"model `{repository}` is neither a folder nor reachable on the hub "
            f"({type(error).__name__}); check `source`, `revision` and the network, "
            "and for a gated or private model run `hf auth login`"
        ) from error
