"""How the shared dataclasses become JSON objects, and are read from them."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from typing import Any, ClassVar, Self


@dataclass(frozen=True)
class Shape:
    """A field that has a default is left out of the JSON while it is empty. Unknown keys are ignored on reading."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {"use_attribute_docstrings": True}  # for the OpenAPI document

    inner_shapes: ClassVar[Mapping[str, type["Shape"]]] = {}
    """The fields that hold a shape, or a list of shapes."""

    @classmethod
    def parse(cls, data: Mapping[str, Any]) -> Self:
        given = {each.name: data[each.name] for each in fields(cls) if each.init and each.name in data}
        for name, shape in cls.inner_shapes.items():
            if (value := given.pop(name, None)) is not None:
                given[name] = [shape.parse(each) for each in value] if isinstance(value, list) else shape.parse(value)
        return cls(**given)

    def to_dict(self) -> dict[str, Any]:
        data = {}
        for each in fields(self):
            value = getattr(self, each.name)
            required = each.default is MISSING and each.default_factory is MISSING
            if required or value not in (None, []):
                holds_shapes = isinstance(value, list) and value and isinstance(value[0], Shape)
                data[each.name] = [item.to_dict() for item in value] if holds_shapes else value
                if isinstance(value, Shape):
                    data[each.name] = value.to_dict()
        return data
