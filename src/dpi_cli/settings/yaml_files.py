"""Reading a user's YAML file."""

import re
from pathlib import Path
from typing import Any

import yaml

from dpi_cli.errors import UserError

MOST_BYTES = 1_000_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Keys stay as typed, so `0.10` and `on` are names. A repeated one is refused, where YAML keeps the last."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' appears twice", problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        """After a colon, a non-breaking space would turn a pair into text."""
        if isinstance(node, yaml.ScalarNode) and not node.style and ":\N{NO-BREAK SPACE}" in node.value:
            raise yaml.MarkedYAMLError(problem="a non-breaking space follows ':'", problem_mark=node.start_mark)
        return super().construct_scalar(node)


# YAML 1.1 reads 1e-3 as text, 010 as 8 and 1:30 as 90. These are the numbers of YAML 1.2.
_Loader.yaml_implicit_resolvers = {
    first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith((":int", ":float", ":timestamp"))]
    for first, resolvers in _Loader.yaml_implicit_resolvers.items()
}
_Loader.add_implicit_resolver("!whole", re.compile(r"[-+]?\d[\d_]*(?<!_)$"), None)
_Loader.add_constructor("!whole", lambda loader, node: int(node.value.replace("_", "")))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?((\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?|\.inf)$|\.nan$", re.IGNORECASE),
    None,
)


def read_yaml(path: Path) -> dict[str, Any]:
    """The file's `name: value` pairs."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is larger than {MOST_BYTES:,} bytes, so it is not a file of settings. Check the path.")
    try:
        values = yaml.load(path.read_bytes(), _Loader)
    except yaml.MarkedYAMLError as error:
        raise UserError(_describe(path, error)) from None
    except yaml.YAMLError:
        raise UserError(f"{path} is not UTF-8 text, or holds a control character. Save it as plain UTF-8.") from None
    if not isinstance(values, dict) or not values:
        problem = "is not made of 'name: value' lines" if values else "is empty"
        raise UserError(f"{path} {problem}. Write its settings as 'name: value', with a space after the colon.")
    return values


def _describe(path: Path, error: yaml.MarkedYAMLError) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "'\\t'" in str(error.problem):
        return f"Broken YAML in {path}, line {line}: YAML allows no tabs. Use spaces."
    began = error.context_mark.line + 1 if error.context_mark else line
    text = (error.problem_mark.buffer or "") if error.problem_mark else ""
    for number, content in enumerate(text.splitlines()[began - 1 : line], began):
        if "\N{NO-BREAK SPACE}" in content:
            return f"Broken YAML in {path}, line {number}: it has a non-breaking space. Type its spaces again."
    context = f" ({error.context} from line {began})" if began != line else ""
    return f"Broken YAML in {path}, line {line}: {error.problem}{context}. Mend it there."
