"""How the shared dataclasses become JSON objects, and are read from them."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Self


@dataclass(frozen=True)
class Shape:
    """A field that has a default is left out of the JSON while it is empty. Unknown keys are ignored on reading."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"use_attribute_docstrings": True}  # for the OpenAPI document

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        return cls(**{each.name: data[each.name] for each in fields(cls) if each.init and each.name in data})

    def to_dict(self) -> dict[str, Any]:
        data = {}
        for each in fields(self):
            value = getattr(self, each.name)
            required = each.default is MISSING and each.default_factory is MISSING
            if required or value not in (None, []):
                holds_shapes = isinstance(value, list) and value and isinstance(value[0], Shape)
                data[each.name] = [item.to_dict() for item in value] if holds_shapes else value
        return data
