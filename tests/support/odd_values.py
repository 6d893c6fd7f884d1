"""Values that clients, models and tools really send, and that programs often cannot take."""

import datetime
import decimal
import math

TEXTS = [
    *("", " ", "plain", "司南 🧭", "👩‍👩‍👧", "\u202eשלום", "\ufeffa\r\n", "a\u2028b\x85", "\x00\x1b[2J", "\uffff"),
    *("\ud83d", "a\ude00b", "\ud83d\ude00", "\\ud83d", '"}]\\', "data: x\n\nevent: answer", "../..", "%2F?#", "~head"),
    *("NaN", "{", '{"a": 1e999}', "[" * 300, "[" * 20_000, "é" * 129, "x" * 70_000, "я" * 150_000),
]
NUMBERS = [0, -0.0, -1, 0.1, 2**53 + 1, 10**40, -(10**400), 1e308, 5e-324, math.inf, -math.inf, math.nan]


def text(rng):
    return rng.choice(TEXTS)


def data(rng, depth=0):
    """Anything that Python's `json` writes, which is more than JSON allows."""
    kind = rng.choice(["text", "text", "number", "constant", "deep"] + ["list", "object"] * (3 - depth))
    if kind == "list":
        return [data(rng, depth + 1) for _ in range(rng.randrange(3))]
    if kind == "object":
        return {text(rng)[:200]: data(rng, depth + 1) for _ in range(rng.randrange(3))}
    if kind == "deep":
        return nested(rng.choice([5, 90, 300]))
    return rng.choice({"text": TEXTS, "number": NUMBERS, "constant": [None, True, False]}[kind])


def nested(depth):
    value = 1
    for _ in range(depth):
        value = {"a": value}
    return value


class Unprintable:
    def __str__(self):
        raise RuntimeError("no text")


def python_object(rng):
    cycle = []
    cycle.append(cycle)
    others = [b"\xff\x00", {1, "a"}, datetime.date(2027, 1, 1), decimal.Decimal("NaN"), 1j, object(), range(3)]
    value = rng.choice([*others, cycle, Unprintable(), nested(2000), 10**5000, iter([1]), ValueError("\ud83d")])
    return rng.choice([value, [value], {"value": value, (1, 2): None}])


def spoiled(rng, value, chance=0.12):
    """Well-formed JSON data, with some of its parts missing or replaced."""
    if rng.random() < chance:
        return data(rng, 2)
    if isinstance(value, list):
        return [spoiled(rng, item, chance) for item in value]
    if isinstance(value, dict):
        return {key: spoiled(rng, item, chance) for key, item in value.items() if rng.random() > chance / 2}
    return value
