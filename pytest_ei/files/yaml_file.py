"""YAML read without guesses: a scalar stays text until the schema gives it a type."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from pytest_ei.errors import ClaimError
from pytest_ei.files.text import read_text, unfenced
from pytest_ei.frozen import Frozen, KeyPath, SpecError, describe_problem, plain_key

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_CHARACTERS = 16_000_000
MAX_DEPTH = 20
_TOO_DEEP = f"values are nested more than {MAX_DEPTH} levels deep; check the brackets and aliases"


class _TooLarge(Exception):
    pass


class _TextLoader(yaml.SafeLoader):
    """Keeps `9.10`, `no` and `1e-3` as written."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }
    values = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        """Stops at the limit, as parsing the rest of a large file would take seconds."""
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        if not is_key:
            self.values += 1
        if self.values > MAX_VALUES:
            raise _TooLarge
        return super().compose_node(parent, index)


def load_yaml[F: Frozen](path: Path, schema: type[F]) -> F:
    """Read a file as a claim, suite, model or the like. An error names the line of each fault."""
    text = unfenced(read_text(path, MAX_BYTES))
    try:
        return _load(text, path.name, schema)
    except ClaimError:
        if "\xa0" not in text:
            raise
    # Copied from a web page. In a file that reads as it stands, no-break spaces are text.
    return _load(text.replace("\xa0", " "), path.name, schema)


def _load[F: Frozen](text: str, name: str, schema: type[F]) -> F:
    try:
        tree = _document(text, name)
        _check_shape(tree, name)
        return schema.parse(_TextLoader("").construct_document(tree))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or yaml.Mark(name, 0, 0, 0, None, 0)
        advice = "Indent with spaces, put one after each key's colon, and quote text that holds a "
        advice += "colon or a bracket."
        if text[mark.index : mark.index + 1] == "\t":
            advice = "YAML takes no tabs: replace each with spaces."
        message = f"{name}:{mark.line + 1}: not valid YAML: {error.problem}. {advice}"
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = f"{name}:{line}: not valid YAML: remove the character {chr(error.character)!a}"
    except RecursionError:
        message = f"{name}: {_TOO_DEEP}"
    except _TooLarge:
        message = (
            f"{name}: with its aliases expanded, the file has more than {MAX_VALUES:,} values or "
            f"{MAX_CHARACTERS:,} characters; move its rows to a file, and name that under `data`"
        )
    except SpecError as error:
        message = "\n".join(
            f"{name}:{_line_of(tree, where)}: {describe_problem(where, problem)}"
            for where, problem in error.problems
        )
    except ClaimError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        # PyYAML raises these on a value that does not fit its tag, as in `!!int x`.
        message = (
            f"{name}: a value is not of the type that its key or its `!!` tag takes ({error}); "
            "correct the value, or remove the tag"
        )
    raise ClaimError(message)


def _document(text: str, name: str) -> yaml.MappingNode:
    documents = (each for each in yaml.compose_all(text, _TextLoader) if each.value != "")
    tree, second = next(documents, None), next(documents, None)
    if second is not None:
        raise ClaimError(
            f"{name}:{second.start_mark.line + 1}: a second document starts here; "
            "remove the `---` above it, or give it a file of its own"
        )
    if tree is None:
        raise ClaimError(f"{name}: the file is empty; write lines of `key: value`")
    if not isinstance(tree, yaml.MappingNode):
        raise ClaimError(
            f"{name}: the file holds a list or bare text; "
            "write lines of `key: value`, with no `-` before them"
        )
    return tree


def _check_shape(tree: yaml.Node, name: str) -> None:
    """Walks the file as if each alias and merge were written out, but stops at the limits."""
    pending, visited, characters = [(tree, 0)], 0, 0
    while pending:
        node, depth = pending.pop()
        visited += 1
        if isinstance(node, yaml.ScalarNode):
            characters += len(node.value)
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node, name)
            characters += sum(len(key.value) for key, _ in node.value)
        if depth > MAX_DEPTH:
            raise ClaimError(f"{name}: {_TOO_DEEP}")
        if visited > MAX_VALUES or characters > MAX_CHARACTERS:
            raise _TooLarge
        pending.extend((child, depth + 1) for _, child in _children(node).values())


def _check_keys(mapping: yaml.MappingNode, name: str) -> None:
    seen = set()
    for key, _ in mapping.value:
        where = f"{name}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise ClaimError(
                f"{where}: a key is read as a list or mapping, and must be plain text; "
                "remove the brackets or braces around it, or put it in quotes"
            )
        if key.value in seen:
            raise ClaimError(f"{where}: `{key.value}` is given twice; keep one")
        seen.add(key.value)


def _children(node: yaml.Node) -> dict[Any, tuple[yaml.Node, yaml.Node]]:
    """For each key or index: the node that names it, and its value."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: (key, value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return {index: (value, value) for index, value in enumerate(node.value)}
    return {}


def _line_of(tree: yaml.Node, where: KeyPath) -> int:
    name = node = tree
    for key in where:
        children = _children(node)
        meant = (child for written, child in children.items() if plain_key(written) == key)
        name, node = children.get(key) or next(meant, (name, node))
    return name.start_mark.line + 1
