"""Reads template.yaml as CloudFormation would with every parameter at its default."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from sinan_core.errors import SinanError
from sinan_core.local.project import project_files

Lookup = Callable[[str], str]


class TemplateError(SinanError):
    """The template cannot be turned into local resources."""


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    pass


def _intrinsic(loader: Any, name: str, node: yaml.Node) -> dict[str, Any]:
    if isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    elif isinstance(node, yaml.MappingNode):
        value = loader.construct_mapping(node, deep=True)
    else:
        value = loader.construct_scalar(node)
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


_Loader.add_multi_constructor("!", _intrinsic)


@lru_cache(maxsize=4)
def _parse(content: bytes) -> Any:
    return yaml.load(content, _Loader)


class Template:
    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._document = _parse(path.read_bytes())
        except yaml.YAMLError as error:
            raise TemplateError(f"{path} is not valid YAML: {error}") from error

    @classmethod
    def for_config(cls, config: Path | None = None) -> "Template":
        """The project's template beside its catalog folder, or else the one that came with the package."""
        if config is not None and (own := config.resolve().parent / "template.yaml").is_file():
            return cls(own)
        return cls(project_files() / "template.yaml")

    def at(self, *keys: str) -> Any:
        """The unresolved node under these keys."""
        node = self._document
        for depth, key in enumerate(keys, 1):
            if not isinstance(node, dict) or key not in node:
                raise TemplateError(f"{self.path} has no {'.'.join(keys[:depth])}, which the local stack needs.")
            node = node[key]
        return node

    def has(self, resource: str) -> bool:
        return resource in self.at("Resources")

    def number(self, resource: str, *keys: str) -> int:
        return int(self.resolve(self.at("Resources", resource, "Properties", *keys), str))

    def resolve(self, node: Any, lookup: Lookup) -> Any:
        """Evaluate a node. `lookup` answers names that are not parameters: `AWS::StackName`, `Queue`, `Queue.Arn`."""

        def named(name: str) -> Any:
            if name in self._document.get("Parameters", {}):
                return self.at("Parameters", name, "Default")
            return None if name == "AWS::NoValue" else lookup(name)

        def value(node: Any) -> Any:
            match node:
                case {"Ref": name} | {"Fn::GetAtt": str(name)}:
                    return named(name)
                case {"Fn::GetAtt": parts}:
                    return named(".".join(parts))
                case {"Fn::Sub": str(text)}:
                    return re.sub(r"\$\{([^}]+)\}", lambda found: str(named(found[1])), text)
                case {"Fn::Join": [separator, parts]}:
                    return separator.join(map(str, value(parts)))
                case {"Fn::FindInMap": keys}:
                    return self.at("Mappings", *value(keys))
                case {"Fn::If": [condition, then, otherwise]}:
                    return value(then if value({"Condition": condition}) else otherwise)
                case {"Condition": str(condition)}:
                    return value(self.at("Conditions", condition))
                case {"Fn::Equals": [left, right]}:
                    return str(value(left)) == str(value(right))
                case {"Fn::Not": [condition]}:
                    return not value(condition)
                case {"Fn::And": conditions}:
                    return all(value(conditions))
                case {"Fn::Or": conditions}:
                    return any(value(conditions))
                case dict():
                    if unknown := [key for key in node if str(key).startswith("Fn::")]:
                        raise TemplateError(f"{self.path}: the local stack cannot evaluate this use of {unknown[0]}.")
                    return {key: found for key, child in node.items() if (found := value(child)) is not None}
                case list():
                    return [found for child in node if (found := value(child)) is not None]
            return node

        return value(node)
