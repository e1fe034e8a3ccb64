"""Parsing of the YAML config file."""

import re
from pathlib import Path
from typing import Any

import yaml

from .errors import UsageError
from .paths import parse_local_path
from .text import read_text

MAX_CONFIG_BYTES = 2**18
MAX_EXPANDED_SIZE = 2 * MAX_CONFIG_BYTES
"""Characters and collection entries, counting an alias as a copy of its anchor."""
MAX_DEPTH = 20
DEPTH_ERROR_MESSAGE = f"values are nested more than {MAX_DEPTH} levels deep"


def read_config_file(location: str | Path) -> dict[str, Any]:
    path = parse_local_path(location, "--config")
    text = read_text(path, MAX_CONFIG_BYTES).replace("\xa0", " ").expandtabs(4)
    try:
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UsageError(f"{path}{line}: {error.problem}.") from None
    except RecursionError:
        raise UsageError(f"{path}: {DEPTH_ERROR_MESSAGE}.") from None
    except yaml.YAMLError, ValueError, LookupError, OverflowError:  # PyYAML leaks these on bad escapes and tags
        raise UsageError(f"{path} is not a YAML file.") from None
    if not isinstance(values, dict | None):
        raise UsageError(f"{path} must hold `key: value` lines, with a space after each colon.")
    return values or {}


class _Loader(yaml.SafeLoader):
    def construct_document(self, node: yaml.Node) -> Any:
        """Check the node graph first: there an alias is still a reference, and nothing has been expanded."""
        level = [node]
        expanded_size = 0
        for _ in range(MAX_DEPTH + 1):
            expanded_size += sum(len(item.value) for item in level)
            if expanded_size > MAX_EXPANDED_SIZE:
                raise yaml.MarkedYAMLError(problem=f"aliases expand to more than {MAX_EXPANDED_SIZE:,} characters")
            for item in level:
                if isinstance(item, yaml.MappingNode):
                    _normalize_keys(item)
            level = [child for item in level for child in _list_children(item)]
        if level:
            raise yaml.MarkedYAMLError(problem=DEPTH_ERROR_MESSAGE, problem_mark=level[0].start_mark)
        return super().construct_document(node)


# Numbers stay strings for pydantic to parse: YAML 1.1 reads 010 as 8 and 1:30 as 90.
for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)


def _list_children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for entry in node.value for child in entry]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _normalize_keys(mapping: yaml.MappingNode) -> None:
    """Convert `Test-Fraction` to `test_fraction`, and reject duplicate keys."""
    names = set()
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise yaml.MarkedYAMLError(problem="a key must be a setting's name", problem_mark=key.start_mark)
        key.value = re.sub(r"[\s-]+", "_", key.value.strip().lower())
        if key.value in names:
            raise yaml.MarkedYAMLError(problem=f"{key.value} is set twice", problem_mark=key.start_mark)
        names.add(key.value)
