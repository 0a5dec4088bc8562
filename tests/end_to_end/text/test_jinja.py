"""Our Jinja against the real one, set up as transformers does, through build/tests/text_driver."""

import copy
import datetime
import functools
import json
import random
import unicodedata

import jinja2.ext
import jinja2.sandbox
import pytest

from conversations import Conversations, published_templates
from harness import BUILD, ROOT, finish, from_lines, start, to_lines

FIXTURES = ROOT / "tests/fixtures/templates"
VARIABLES = json.loads((FIXTURES / "variables.json").read_text(encoding="utf-8"))
NOW = 1709251199

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore:.*invalid escape sequence")


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(["name:endgeneration"], drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("content"), [], [], body)

    def content(self, caller):
        return caller()


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def raise_exception(message):
    raise jinja2.TemplateError(message)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = to_json
JINJA.globals["raise_exception"] = raise_exception
JINJA.globals["strftime_now"] = datetime.datetime.fromtimestamp(NOW, datetime.timezone.utc).strftime
compiled = functools.cache(JINJA.from_string)


def ours(cases):
    with start([BUILD / "tests/text_driver", "jinja"], env={"TZ": "XYZ-9"}) as driver:
        return from_lines(finish(driver, stdin=to_lines([*case, NOW] for case in cases)).stdout)


def theirs(source, variables):
    try:
        return compiled(source).render(copy.deepcopy(variables))  # `indent` changes a list
    except Exception:  # whatever Python's operations raise
        return None


def compare(cases):
    """Returns the share that gave a text. We may refuse a case, but give no other text than Jinja, and fail
    only where it does."""
    texts = 0
    for (source, variables), (outcome, text) in zip(cases, ours(cases), strict=True):
        if outcome != "unsupported":
            assert (text if outcome == "text" else None) == theirs(source, variables), (
                source,
                text,
                variables,
            )
        texts += outcome == "text"
    return texts / len(cases)


def compare_sources(sources):
    return compare([(source, VARIABLES) for source in sources])


def test_each_feature():
    sources = (FIXTURES / "lines.txt").read_text(encoding="utf-8").splitlines()
    assert compare_sources([*sources, (FIXTURES / "chat.jinja").read_text()]) == 1


def test_published_templates_on_generated_chats():
    for path in published_templates():
        make = Conversations(path.name)
        chats = [
            {"messages": make.messages(), "tools": make.choice([None, [make.tool(), make.tool()]])}
            | {"add_generation_prompt": make.random() < 0.7, "bos_token": "<s>", "eos_token": "</s>"}
            | make.switches()
            for _ in range(150)
        ]
        assert compare([(path.read_text(encoding="utf-8"), chat) for chat in chats]) > 0.25, path.name


def test_white_space_around_tags():
    pick = random.Random(1).choice

    def space():
        return "".join(pick(["", "", " ", "\t", "\n", "\n", "\r\n", "\r", "\u2003", "a"]) for _ in range(3))

    def tag(opener, inside, closer):
        return f"{space()}{opener}{pick(['', '', '-', '+'])} {inside} {pick(['', '', '-', '+'])}{closer}"

    def piece():
        first, last = pick([("if true", "endif"), ("raw", "endraw"), ("for i in 'ab'", "endfor")])
        inside = pick([tag("{#", "a\n", "#}"), tag("{{", "'\r\n'", "}}"), ""])
        return tag("{%", first, "%}") + inside + tag("{%", last, "%}")

    assert compare_sources([piece() + piece() + space() for _ in range(500)]) > 0.5


ATOMS = """
text words n x nothing missing numbers schema messages 0 1 2 (-1) 0.5 true '' 'a' 'role' '12' [] (1,2)
text.split() schema.items() range(3) (numbers|select) '<'|safe
"""
OPERATIONS = """
@+@ @-@ @*@ @/@ @//@ @%@ @~@ @==@ @<@ @>=@ @_in_@ @_and_@ @_or_@ not_@ -@ @_if_@ [@,@] {@:@} @[@] @[@:]
@[:@] @[::@] @[@:@:@] @.role @.0 @|length @|list @|string @|trim @|trim(@) @|tojson [@]|tojson(indent=@)
@|int @|float @|abs @|upper @|title @|capitalize @|first @|last @|reverse|list @|sort @|sort(true)
@|dictsort @|unique|list @|min @|max @|sum @|join(@) @|default(@,@) @|replace(@,@) @|indent(@) @|items|list
@|map('string')|list @|map(attribute=@)|list @|select('eq',@)|list @|rejectattr(@)|list @_is_iterable
@_is_sequence @_is_number @_is_odd @.get(@) @.split(@) @.rsplit(@,@) @.strip(@) @.startswith(@) @.find(@)
@.rfind(@) @.count(@) @.index(@) @.join(@) @.replace(@,@,@) @.rpartition(@) '%s'%@ dict(@)
"""


def test_generated_expressions():
    pick = random.Random(2).choice

    def expression(depth):
        if depth == 0:
            return f"({pick(ATOMS.split())} if n)"  # or Jinja would fold it, and overlook some errors
        first, *rest = pick(OPERATIONS.split()).replace("_", " ").split("@")
        return "(" + first + "".join(expression(pick([0, depth - 1])) + part for part in rest) + ")"

    assert compare_sources([f"{{{{ {expression(pick([1, 2]))} }}}}" for _ in range(1500)]) > 0.35


def test_generated_scopes():
    pick = random.Random(3).choice

    def statements(depth, in_loop):
        return "".join(statement(depth, in_loop) for _ in range(pick([1, 2, 3])))

    def statement(depth, in_loop):
        name, other = pick("nxa"), pick("nxa")
        simple = [f"{{{{ {name} }}}},", f"{{% set {name} = {pick([other + ' ~ 1', '2'])} %}}", "{{ m() }}"]
        if depth == 0 or pick([True, False]):
            return pick(simple + in_loop * ["{% break %}", "{% continue %}"])
        kind = pick(["if", "for", "set", "generation"])
        if kind in ("set", "generation"):
            return f"{{% {kind} {name * (kind == 'set')} %}}{statements(depth - 1, False)}{{% end{kind} %}}"
        head = name if kind == "if" else f"i in {pick(['[]', '[1, 2]'])}"
        body, otherwise = statements(depth - 1, in_loop or kind == "for"), statements(depth - 1, in_loop)
        return f"{{% {kind} {head} %}}{body}{{% else %}}{otherwise}{{% end{kind} %}}"

    macro = "{% macro m() %}({{ n }}{{ a }}){% endmacro %}"
    assert compare_sources([macro + statements(2, False) + statements(2, False) for _ in range(200)]) == 1


def test_characters():
    # Those that every version of Unicode has, less two that got their capitals in version 16.
    old = [
        chr(code) for code in range(0x10500) if unicodedata.ucd_3_2_0.category(chr(code)) not in ("Cn", "Cs")
    ]
    old = [letter for letter in old if letter not in "ƛɤ" and not "\u3400" < letter < "\uf8ff"]
    source = "{% for c in all %}{{ [c, c|upper, c|lower, c|capitalize, c|trim, c.splitlines()] }}{% endfor %}"
    cases = [
        (source + "{{ all | tojson(true) }}", {"all": old[at : at + 99]}) for at in range(0, len(old), 99)
    ]
    assert compare(cases) == 1


@pytest.mark.parametrize(
    ("outcome", "cases"),
    {
        "failed": {
            "a\n{{ raise_exception('no ' ~ n) }}": 'line 2 of the template: it raises "no 7"',
            "\n\n{% if n %}": "line 3 of the template: expected endif, not the end",
            "{{ missing.role }}": '"missing" is undefined',
            "{{ 'a' + numbers }}": "+ does not take str and list",
            "{{ numbers.append(1) }}": 'it calls "append", and transformers lets no template change',
            "{{ text.__class__.__mro__ }}": '"__class__" is undefined',
            "{% endfor %}": 'unexpected "endfor"',
            "{{ range(100001) }}": "more than 100000 items",
        },
        "unsupported": {
            "{% include 'a' %}": 'the tag "include" is not supported',
            "{{ text | wordwrap }}": 'the filter "wordwrap" is not supported',
            "{{ text | safe | trim }}": "this use of the result of safe",
            "{{ text is lower }}": 'the test "lower"',
            "{{ text.zfill(3) }}": 'the string method "zfill"',
            "{{ text.find('a', 2) }}": 'calling "find" with these arguments',
            "{{ lipsum() }}": 'the function "lipsum"',
            "{{ 2 ** 64 }}": "beyond 64 bits",
            "{{ numbers | select }}": "printing a generator",
            "{{ strftime_now('%9999d') }}": 'the time format "%9"',
        },
        "limit": {
            "{{ " + "(" * 10000: "nest more than 100 deep",
            "{% if n %}" * 10000: "nest more than 100 deep",
            "{{ n" + " + n" * 10000 + " }}": "more than 400 operations",
            "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}": "nests more than 1000 deep",
            "{%set s=namespace()%}{%for i in range(9999)%}{%set s.a=[s.a]%}{%endfor%}{{s.a}}": "1000 deep",
            "{{ 'a' * 1000 * 10 ** 12 }}": "more than 256.00 MiB",
            "{%set a='a'*10**6%}{%for i in range(9999)%}{{'b' in a}}{%endfor%}": "50000000 steps",
            " " * (2**20 + 1): "longer than 1.00 MiB",
        },
    }.items(),
    ids=["failed", "unsupported", "limit"],
)
def test_errors_name_their_cause(outcome, cases):
    answers = ours([(source, VARIABLES) for source in cases])
    for (source, cause), answer in zip(cases.items(), answers, strict=True):
        assert answer[0] == outcome and cause in answer[1], (source[:80], answer)


def test_a_text_that_grows_in_a_loop_takes_linear_memory():
    source = (
        "{% set s = namespace(a='') %}{% for i in range(20000) %}{% set s.a = s.a + ('b' ~ i) %}{% endfor %}"
    )
    assert compare_sources([source + "{{ s.a }}"]) == 1
