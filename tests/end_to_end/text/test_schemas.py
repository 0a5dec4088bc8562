"""Schemas as people and pydantic write them. Every text that the masks let finish must be valid."""

import datetime
import decimal
import enum
import ipaddress
import json
import os
import pathlib
import random
import tarfile
import uuid
from typing import Annotated, Literal

import pydantic
import pytest
from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from pydantic import Field

from grammar_walks import ask
from harness import ROOT
from random_schemas import random_conditional_schema

SCALE = int(os.environ.get("INFER_DIST_SCHEMA_SCALE", "1"))
FORMATS = Draft202012Validator.FORMAT_CHECKER


def check_finished(schema, answer):
    validator = validator_for(schema, Draft202012Validator)(schema, format_checker=FORMATS)
    for text in answer.finished:
        assert validator.is_valid(json.loads(text)), (json.dumps(schema)[:2000], text)


def test_random_schemas_with_conditions():
    dice = random.Random(5)
    schemas = [random_conditional_schema(dice) for _ in range(300 * SCALE)]
    answers = ask([{"schema": json.dumps(each), "compact": dice.random() < 0.5} for each in schemas], 8)
    for schema, answer in zip(schemas, answers, strict=True):
        check_finished(schema, answer)
    assert sum(bool(answer.finished) for answer in answers) > 0.5 * len(schemas)


FORMAT_EXAMPLES = {
    "date": "2024-02-29",
    "time": "23:59:01.5+02:00",
    "date-time": "2000-02-29T08:00:00Z",
    "duration": "P3DT4H30M",
    "email": "o'neil+a.b@mail.example.org",
    "hostname": "node-07.cluster.org",
    "ipv4": "192.168.0.255",
    "ipv6": "2001:db8::8a2e:370:7334",
    "uri": "https://example.org/a(b)?c=d%20e",
    "uri-reference": "../a/b.html#c",
    "uri-template": "/users/{id}{?page,size}",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "json-pointer": "/a~1b/0",
    "relative-json-pointer": "1/a",
    "regex": r"^[a-z0-9_-]+(\.\d{2}|x)?$",
}


def test_formats():
    assert FORMAT_EXAMPLES.keys() <= FORMATS.checkers.keys(), (
        "a package for one of the format checkers is missing"
    )
    schemas = [{"type": "string", "format": name} for name in FORMAT_EXAMPLES]
    questions = [
        {"schema": json.dumps(schema), "texts": [json.dumps(FORMAT_EXAMPLES[schema["format"]])]}
        for schema in schemas
    ]
    for schema, answer in zip(schemas, ask(questions, 30 * SCALE), strict=True):
        assert answer.accepted == [True] and answer.finished, schema
        check_finished(schema, answer)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"
    GREY = "grey"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    puppies: list["Dog"] = []


# pydantic's own pattern for a Decimal. In 2.14 its default schema has none, and allows any string.
DECIMAL = r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"
# Each type, with a value that must be allowed.
PYDANTIC_TYPES = [
    (datetime.date, "1813-01-28"),
    (datetime.time, "12:30:00Z"),
    (datetime.datetime, "2024-05-01T12:30:00-05:00"),
    (datetime.timedelta, "PT1H30M"),
    (uuid.UUID, "123e4567-e89b-12d3-a456-426614174000"),
    (pydantic.UUID4, "123e4567-e89b-42d3-a456-426614174000"),
    (Annotated[decimal.Decimal, pydantic.WithJsonSchema({"type": "number"})], -19.99),
    (Annotated[decimal.Decimal, pydantic.WithJsonSchema({"type": "string", "pattern": DECIMAL})], "-19.99"),
    (pydantic.AnyUrl, "http://localhost:8000"),
    (pydantic.HttpUrl, "https://example.org/?q=1"),
    (pydantic.EmailStr, "ada@example.org"),
    (pydantic.NameEmail, "Ada Byron <ada@example.org>"),
    (ipaddress.IPv4Address, "10.0.0.1"),
    (ipaddress.IPv6Address, "::1"),
    (pydantic.IPvAnyAddress, "fe80::1"),
    (pydantic.IPvAnyInterface, "10.0.0.1/8"),
    (ipaddress.IPv4Network, "192.168.0.0/16"),
    (ipaddress.IPv6Network, "2001:db8::/32"),
    (pathlib.Path, "/tmp/é"),
    (bytes, "abc"),
    (pydantic.SecretStr, "abc"),
    (pydantic.Base64Bytes, "YQ=="),
    (Annotated[int, Field(gt=0, le=100, multiple_of=5)], 35),
    (Annotated[float, Field(ge=0, le=5, multiple_of=0.5)], 3.5),
    (Annotated[str, Field(pattern=r"^[A-Z]\w+ \S+$", min_length=5, max_length=12)], "Ada é"),
    (set[str], ["a", "ab"]),
    (set[float], [0.5, 2.0]),
    (Annotated[set[Colour], Field(min_length=2)], ["grey", "red", "green"]),
    (Annotated[frozenset[Annotated[int, Field(ge=0, le=11)]], Field(min_length=10)], [*range(11, 0, -1)]),
    (set[tuple[bool, Colour]], [[True, "red"], [True, "grey"]]),
    (tuple[int, str], [1, "a"]),
    (tuple[int, ...], [1, 1]),
    (Annotated[dict[str, int], Field(min_length=2, max_length=3)], {"a1": 1, "a2": 2}),
    (Annotated[dict[Colour, bool], Field(min_length=3)], {"grey": True, "red": True, "green": False}),
    (dict[datetime.date, int], {"2024-01-01": 1}),
    (dict[Annotated[str, Field(pattern="^x")], int], {"xy": 1}),
    (int | str | None, None),
    (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog", "puppies": [{}]}),
]


def test_pydantic_types():
    adapters = [pydantic.TypeAdapter(kind) for kind, _ in PYDANTIC_TYPES]
    questions = [
        {"schema": json.dumps(adapter.json_schema()), "texts": [json.dumps(value, ensure_ascii=False)]}
        for adapter, (_, value) in zip(adapters, PYDANTIC_TYPES, strict=True)
    ]
    for adapter, answer in zip(adapters, ask(questions, 20 * SCALE), strict=True):
        assert answer.accepted == [True] and answer.finished, (adapter.json_schema(), answer.error)
        check_finished(adapter.json_schema(), answer)
        for text in answer.finished:
            adapter.validate_json(text)


def test_published_schemas():
    path = ROOT.parent / "shared/samples/schemas.tgz"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    with tarfile.open(path) as archive:
        texts = [archive.extractfile(member).read().decode() for member in archive if member.isfile()]
    answers = ask([{"schema": text} for text in texts], 4 * SCALE)
    for text, answer in zip(texts, answers, strict=True):
        check_finished(json.loads(text), answer)
    assert sum(bool(answer.finished) for answer in answers) >= 175
