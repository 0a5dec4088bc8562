"""Chats under many templates, through build/tests/text_driver. Run with -s to see the counts.

We must give the prompt of the most usual form of a chat that loses nothing, and refuse only if there is none.
"""

import collections
import datetime
import json
import re

import pytest

from client_chats import REQUESTS, forms_of, has_everything
from conversations import published_templates
from harness import BUILD, ROOT, finish, from_lines, start, to_lines
from text.test_jinja import compiled

STYLES = ROOT / "tests/fixtures/templates/styles"
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
VARIABLES = {"functions": "[]", "datetime": "today"}  # FireFunction's template fails without them
CAUSES = {
    "no place for tools": r"tools is not supported|leaves out tools\[",
    "no place for documents": r"documents is not supported|leaves out documents\[",
    "unknown role": "does not know the role",
    "role out of place": "at this place in a chat",
    "no place for calls": "does not know tool calls",
    "content or calls": "no content beside these tool calls|no tool calls beside this content",
    "one call only": "so many calls",
    "no place for names": "tells the participants apart",
    "the template raises": "it raises",
    "the template fails in transformers too": "transformers lets no template|JSON can hold, not generator",
    "cannot be continued": "leaves out some of the final message",
}


def refusals_under(path, render):
    """Checks every request against render(source, form). Returns the causes of our refusals, by request."""
    source = path.read_text(encoding="utf-8")
    config = json.dumps(TOKENS | {"chat_template": source})
    questions = [[config, each | {"chat_template_kwargs": VARIABLES}] for each in REQUESTS.values()]
    with start([BUILD / "tests/text_driver", "chat"]) as driver:
        answers = from_lines(finish(driver, stdin=to_lines(questions)).stdout)

    def prompts(request):
        for form in forms_of(request, source):
            try:
                yield render(source, form)
            except Exception:  # whatever the template raises
                continue

    refusals = {}
    for (name, request), (outcome, text) in zip(REQUESTS.items(), answers, strict=True):
        expected = next((prompt for prompt in prompts(request) if has_everything(prompt, request)), None)
        assert (text if outcome == "text" else None) == expected, (path.name, name, text)
        if outcome != "text":
            causes = [cause for cause, pattern in CAUSES.items() if re.search(pattern, text)]
            assert causes, (path.name, name, text)
            refusals[name] = causes[0]
    return refusals


def render_with_jinja(source, form):
    prompt = compiled(source).render({"documents": None} | VARIABLES | form)
    if not form.get("continue_final_message"):
        return prompt
    last = form["messages"][-1]["content"]
    return prompt[: prompt.rindex(last) + len(last)]


WITH_TOOLS = [name for name, request in REQUESTS.items() if "tools" in request]
NO_PLACE = {"documents": "no place for documents", "two names": "no place for names"}
REFUSALS = {
    "complete": {"unknown role": "unknown role"},
    "any_role": NO_PLACE
    | dict.fromkeys(WITH_TOOLS, "no place for tools")
    | {"after a call, without tools": "no place for calls"},
    "calls_or_content": NO_PLACE
    | dict.fromkeys(["two systems", "late system"], "role out of place")
    | {"unknown role": "unknown role"},
    "one_call": NO_PLACE | {"unknown role": "the template raises", "after two calls": "one call only"},
    "text_arguments": NO_PLACE | dict.fromkeys(WITH_TOOLS, "no place for tools"),
}


@pytest.mark.parametrize("style", REFUSALS)
def test_each_style_of_template_loses_nothing(style):
    assert refusals_under(STYLES / f"{style}.jinja", render_with_jinja) == REFUSALS[style]


def test_published_templates_give_the_prompts_of_transformers_and_lose_nothing():
    paths = published_templates("llama.cpp")
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(ROOT / "examples/tiny-llama")
    clock = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)  # the driver's

    def render(source, form):
        arguments = TOKENS | VARIABLES | form | {"chat_template": source, "strftime_now": clock.strftime}
        arguments["add_generation_prompt"] = not form.get("continue_final_message")
        return tokenizer.apply_chat_template(arguments.pop("messages"), tokenize=False, **arguments)

    refusals = [refusals_under(path, render) for path in paths]
    for name in REQUESTS:
        print(name, dict(collections.Counter(each.get(name, "equal") for each in refusals).most_common()))
    assert not any("user" in each or "after text" in each for each in refusals)
