"""Seeded JSON Schemas with the keywords that constraints enforce, and values that come close to them."""

from jsonschema import Draft202012Validator

NAMES = ["a", "ab", "b", "", "é", "日本", 'q"', "t\t", "/", "\x01", "name"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
NUMBERS = [0, 1, -1, 2, 7, 10, 99, 100, -35, 12345, 0.5, -0.1, 0.3, 2.25, 99.99, 0.001, 2**53]
SCALARS = [None, True, False, *NUMBERS, *NAMES, "🙂", "a\\b\n", "the ferry leaves"]


def random_schema(dice):
    definitions = {name: part(dice, 2, references=False) for name in ["x", "y"]}
    return {"$defs": definitions} | part(dice, 3, references=False)


def part(dice, depth, references=True):
    """`references` is false where one could lead back without a list or an object in between."""

    def inner():
        return dice.choice([True, False, {}]) if dice.random() < 0.1 else part(dice, depth - 1)

    def sometimes(chance, **makers):
        return {keyword: make() for keyword, make in makers.items() if dice.random() < chance}

    def count():
        return dice.randrange(4)

    def bound():
        return dice.choice(NUMBERS)

    def alternatives():
        return [part(dice, depth - 1, references) for _ in range(dice.randint(1, 3))]

    kinds = TYPES if depth <= 0 else [*TYPES, "array", "object", "object"]
    types = list(dict.fromkeys(dice.choices(kinds, k=dice.choice([1, 1, 1, 2, 4]))))
    schema = sometimes(0.85, type=lambda: types if len(types) > 1 else types[0])
    schema |= sometimes(0.1, title=lambda: "t", default=lambda: {"pattern": 1})
    schema |= sometimes(0.1, enum=lambda: dice.sample(SCALARS, 16))
    schema |= sometimes(0.02, const=lambda: dice.choice(SCALARS))
    if references and dice.random() < 0.2:
        reference = {"$ref": dice.choice(["#", "#/$defs/x", "#/$defs/y"])}
        return reference | (schema if dice.random() < 0.3 else {})
    if "integer" in types or "number" in types:
        schema |= sometimes(0.3, minimum=bound, maximum=bound, exclusiveMinimum=bound, exclusiveMaximum=bound)
    if "string" in types:
        schema |= sometimes(0.4, minLength=count, maxLength=lambda: 1 + 2 * count())
    if depth <= 0:
        return schema
    if "array" in types:
        schema |= sometimes(0.8, items=inner)
        schema |= sometimes(0.3, minItems=count, maxItems=count)
        schema |= sometimes(0.3, prefixItems=lambda: [inner() for _ in range(1 + count())])
    if "object" in types:
        names = dice.sample(NAMES, count() + 1)
        schema |= sometimes(0.85, properties=lambda: {name: inner() for name in names[1:]})
        schema |= sometimes(0.5, required=lambda: [name for name in names if dice.random() < 0.5])
        schema |= sometimes(0.4, additionalProperties=lambda: dice.choice([True, False, inner()]))
    if dice.random() < 0.1:
        return {"anyOf": alternatives()}
    return schema | sometimes(0.12, anyOf=alternatives) | sometimes(0.04, allOf=alternatives)


def random_value(dice, schema, root, depth=4):
    """Often valid. Its keys come as constraints write them, unless several schemas describe one object."""
    if not isinstance(schema, dict) or depth == 0:
        return dice.choice(SCALARS)
    if "$ref" in schema:
        target = root if schema["$ref"] == "#" else root["$defs"][schema["$ref"][-1]]
        return random_value(dice, target, root, depth)
    if "anyOf" in schema and "type" not in schema:
        # A value that misses its alternative might meet another, with keys in the wrong order for that.
        alternative = dice.choice(schema["anyOf"])
        value = random_value(dice, alternative, root, depth)
        return value if Draft202012Validator(root).evolve(schema=alternative).is_valid(value) else None
    types = schema.get("type", TYPES)
    kind = types if isinstance(types, str) else dice.choice(types)

    def inner(part):
        return random_value(dice, part, root, depth - 1)

    if kind == "array":
        parts = [*schema.get("prefixItems", []), *[schema.get("items", True)] * 4]
        return [inner(part) for part in parts[: dice.randrange(5)]]
    if kind == "object":
        others = schema.get("additionalProperties", True)
        parts = dict(schema.get("properties", {}))
        parts |= {name: others for name in schema.get("required", []) if name not in parts}
        if "additionalProperties" in schema or "properties" not in schema:
            parts |= {name: others for name in dice.sample(NAMES[:9], dice.randrange(2)) if name not in parts}
        return {name: inner(part) for name, part in parts.items() if dice.random() < 0.85}
    return dice.choice(NUMBERS if kind in ("integer", "number") and dice.random() < 0.8 else SCALARS)


def joins_schemas(schema):
    """True if several schemas may describe one object. `random_value` does not merge their keys."""
    if not isinstance(schema, dict):
        return isinstance(schema, list) and any(map(joins_schemas, schema))
    has_siblings = len(schema.keys() - {"$defs"}) > 1 and ("$ref" in schema or "anyOf" in schema)
    return has_siblings or "allOf" in schema or any(map(joins_schemas, schema.values()))


PATTERNS = ["^a", "b$", "^[ab]*$", r"^\w\d?$", "^.$", "^(a|b|ab)$", r"^\S+$"]
DRAFTS = [
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2020-12/schema",
    "https://json-schema.org/draft/2020-12/schema",
]


def random_conditional_schema(dice):
    """With keywords that narrow what is written. It has few names and values, so that its parts overlap."""
    draft = dice.choice(DRAFTS)
    tuples = "items" if "draft-07" in draft else "prefixItems"

    def make(depth, kind=None):
        kind = kind or dice.choice(["number", "string", "array", "object", "object"] if depth > 0 else TYPES)

        def inner():
            return dice.choice([True, False]) if dice.random() < 0.1 else make(depth - 1)

        def peer():
            return make(depth - 1, kind if dice.random() < 0.8 else None)

        def peers():
            return [peer() for _ in range(dice.randint(2, 3))]

        def names():
            return dice.sample(["a", "b", "ab"], dice.randint(1, 2))

        def count():
            return dice.randrange(4)

        values = [None, True, 1, 1.0, 2, 2.5, 6, "a", "b", "ab", [], [1], {"a": 1}]
        makers = {"enum": lambda: dice.sample(values, 7)} if dice.random() < 0.4 else {}
        if kind in ("number", "integer"):
            makers |= {"minimum": count, "exclusiveMaximum": lambda: 3 + count()}
            makers |= {"multipleOf": lambda: dice.choice([0.5, 1.5, 2, 3])}
        elif kind == "string":
            makers |= {"pattern": lambda: dice.choice(PATTERNS), "minLength": count, "maxLength": count}
        elif kind == "array" and depth >= 0:
            makers |= {"items": inner, "uniqueItems": lambda: True, "minItems": count, "contains": inner}
            makers |= {"maxItems": lambda: 2 + count()}
            makers |= {tuples: lambda: [inner(), inner()]} if dice.random() < 0.4 else {}
        elif kind == "object" and depth >= 0:
            makers |= {
                "properties": lambda: {name: inner() for name in names()},
                "required": names,
                "additionalProperties": inner,
                "patternProperties": lambda: {pattern: inner() for pattern in dice.sample(PATTERNS, 2)},
                "minProperties": count,
                "maxProperties": lambda: 1 + count(),
            }
            if dice.random() < 0.4:
                makers |= {
                    "propertyNames": lambda: make(0, "string"),
                    "unevaluatedProperties": inner,
                    "dependentRequired": lambda: {"a": names()},
                    "dependencies": lambda: {"b": peer()},
                }
        schema = {keyword: maker() for keyword, maker in makers.items() if dice.random() < 0.35}
        if dice.random() < 0.85:
            schema["type"] = kind
        if depth > 0 and dice.random() < 0.6:
            keyword = dice.choice(["oneOf", "oneOf", "anyOf", "not", "if"])
            schema[keyword] = peers() if keyword.endswith("Of") else peer()
            if keyword == "if":
                schema |= {"then": peer(), "else": peer()}
        return schema

    return {"$schema": draft} | make(2)
