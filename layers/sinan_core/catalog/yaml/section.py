"""What every block of catalog YAML has in common."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Discriminator, Field, Tag, model_validator

from sinan_core.catalog.yaml.tree import Bare, natural

T = TypeVar("T")
U = TypeVar("U")


def _as_it_looks(name: str) -> str:
    for char in name:
        if not char.isprintable() or unicodedata.category(char) in ("Pi", "Pf"):
            raise ValueError(f"a name cannot hold {unicodedata.name(char, 'a control character').lower()}; retype it")
    return name


Name = Annotated[str, Field(min_length=1), AfterValidator(_as_it_looks)]
Count = Annotated[int, Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Amount = Annotated[float, Field(ge=0)]
Seconds = Annotated[float, Field(gt=0)]
FreeForm = Annotated[dict[str, Any], BeforeValidator(natural)]

SCALAR, NESTED = "<scalar>", "<nested>"


def _shape(value: Any) -> str:
    return NESTED if isinstance(value, dict | list | tuple | BaseModel) else SCALAR


# A short form or a long one. Choosing by shape gives one error for a mistake, not one for each form.
ShortOrLong = Annotated[Annotated[T, Tag(SCALAR)] | Annotated[U, Tag(NESTED)], Discriminator(_shape)]


@dataclass(frozen=True)
class UnknownKey:
    """Stands in for an unknown key's value, so that the error knows the valid keys and repeats no secret."""

    valid_keys: tuple[str, ...]


class Section(BaseModel):
    """A mapping with a closed set of keys. A key with no value counts as absent, with two exceptions."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False, protected_namespaces=()
    )

    switches: ClassVar[frozenset[str]] = frozenset()
    """Keys that turn a feature on by being there."""

    restrictions: ClassVar[frozenset[str]] = frozenset()
    """Keys whose absence permits something or turns it off, so that leaving one blank is an error."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if data is None or _is_blank(data):
            return {}
        if not isinstance(data, dict):
            return data
        fields = cls.model_fields
        kept: dict[str, Any] = {}
        for key, value in data.items():
            if key not in fields:
                kept[key] = UnknownKey(tuple(fields))
            elif _is_blank(value) and key in cls.switches:
                kept[key] = {}
            elif key in cls.restrictions or not (value is None or _is_blank(value)):
                kept[key] = value
        return kept

    def given(self) -> dict[str, Any]:
        """The keys that were written, with their values."""
        return {key: value for key, value in self if key in self.model_fields_set}


def refuse_blank(value: Any) -> Any:
    """For an optional block among `restrictions`, where a blank could be read as on or as off."""
    if _is_blank(value):
        raise ValueError("write {} to turn this on with its defaults, or remove the key to leave it off")
    return value


def _is_blank(value: Any) -> bool:
    return isinstance(value, Bare) and not value
