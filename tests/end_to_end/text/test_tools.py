"""Tool calls through the real program. Its model knows no tools, so `tool_choice` does all the work."""

import json
import re
import shutil
from pathlib import Path

import openai
import pytest
from jsonschema import validate

from harness import TINY, choices_of, run_job
from serving import started_server

GREETING = {
    "$defs": {"Mood": {"enum": ["proud", "1", "éperdu"], "type": "string"}},
    "properties": {
        "name": {"maxLength": 8, "minLength": 2, "type": "string"},
        "age": {"anyOf": [{"maximum": 120, "minimum": 16, "type": "integer"}, {"type": "null"}]},
        "mood": {"$ref": "#/$defs/Mood"},
        "moods": {"items": {"$ref": "#/$defs/Mood"}, "maxItems": 2, "type": "array"},
        "married": {"type": "boolean"},
    },
    "required": ["name", "age", "mood"],
    "type": "object",
}
SCHEMAS = {"wait": {"maxProperties": 0}, "greet": GREETING}
TOOLS = [
    {"type": "function", "function": {"name": "wait"}},
    {"type": "function", "function": {"name": "greet", "parameters": GREETING}},
]
NAMED = {"type": "function", "function": {"name": "greet"}}
QUESTION = {"role": "user", "content": "Who?"}

# Jinja for the call `f`, whose id is `call.id`.
FORMS = {
    "hermes": "<tool_call>{{ f | tojson }}</tool_call>",
    "llama": "{{ {'name': f.name, 'parameters': f.arguments} | tojson }}",
    "qwen3_coder": "<tool_call>\n<function={{ f.name }}>\n{% for key, value in f.arguments | items %}"
    "<parameter={{ key }}>\n{{ value }}\n</parameter>\n{% endfor %}</function>\n</tool_call>",
    "mistral": "{{ raise_exception('bad id') if call.id | length != 9 }}[TOOL_CALLS][{{ f | tojson }}]",
}


def flags_for(form):
    shutil.copytree(TINY, "model")
    config = json.loads((TINY / "config.json").read_text()) | {"max_position_embeddings": 1024}
    Path("model/config.json").write_text(json.dumps(config))
    template = (
        "{{ tools | tojson }}"
        "{% for message in messages %}{{ message.content }}"
        "{% for call in message.tool_calls %}{% set f = call.function %}"
        + FORMS[form]
        + "{% endfor %}{% endfor %}"
    )
    return ["--chat-template", template]


@pytest.mark.parametrize("form", FORMS)
def test_demanded_calls_fit_their_tools(form):
    chat = {"messages": [QUESTION], "tools": TOOLS, "n": 8, "temperature": 100, "seed": 1}
    requests = [
        chat | {"tool_choice": "required", "parallel_tool_calls": False},
        chat | {"tool_choice": NAMED},
    ]
    output = run_job("model", requests, *flags_for(form)).stdout
    for choices, names in zip(choices_of(output), [set(SCHEMAS), {"greet"}], strict=True):
        assert {choice["finish_reason"] for choice in choices} == {"tool_calls"}
        calls = [call["function"] for choice in choices for call in choice["message"]["tool_calls"]]
        assert len(calls) == len(choices)
        assert {call["name"] for call in calls} == names
        for call in calls:
            validate(json.loads(call["arguments"]), SCHEMAS[call["name"]])


def test_openais_client_streams_a_call_and_sends_it_back():
    with started_server("--model", "model", "--device", "cpu", *flags_for("mistral")) as server:
        chats = openai.OpenAI(
            base_url=f"http://127.0.0.1:{server.port}/v1",
            api_key="none",
            http_client=openai.DefaultHttpxClient(trust_env=False),  # no proxy
        ).chat.completions
        request = {"model": "model", "messages": [QUESTION], "tools": TOOLS, "tool_choice": NAMED, "seed": 1}
        (whole,) = chats.create(**request).choices[0].message.tool_calls
        with chats.stream(**request) as stream:
            message = stream.get_final_completion().choices[0].message
        (call,) = message.tool_calls
        assert (call.function.name, call.function.arguments) == ("greet", whole.function.arguments)
        assert re.fullmatch("[A-Za-z0-9]{9}", call.id)

        result = {"role": "tool", "tool_call_id": call.id, "content": "Done."}
        reply = chats.create(model="model", messages=[QUESTION, message, result], tools=TOOLS, max_tokens=1)
        assert reply.usage.completion_tokens == 1
