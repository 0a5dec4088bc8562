"""Chats as OpenAI's client builds them, and the forms in which transformers could be given each.

Every word that must reach the prompt is written as WORD_ and a number. Reasoning has no such words.
"""

import itertools
import json
import re

from openai.types.chat import ChatCompletionMessage

CALL_IDS = ["aaaaaaaa1", "bbbbbbbb2"]  # Mistral's templates demand nine characters


def says(role, content, **members):
    return {"role": role, "content": content, **members}


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def tool(number):
    properties = {f"WORD_{number}1": {"type": "string", "description": "A place."}}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {"name": f"WORD_{number}2", "description": f"WORD_{number}3", "parameters": parameters}
    return {"type": "function", "function": function}


def call(index):
    arguments = json.dumps({f"WORD_7{index}1": f'WORD_7{index}2 "é"', f"WORD_7{index}3": 5})
    function = {"name": f"WORD_7{index}4", "arguments": arguments}
    return {"id": CALL_IDS[index], "type": "function", "function": function}


def result(index):
    return says("tool", f"WORD_8{index}", tool_call_id=CALL_IDS[index])


def answer(content, calls=0, reasoning=None):
    """One of our answers after a trip through the client, which adds `refusal`, `annotations` and others."""
    message = says("assistant", content, reasoning=reasoning)
    if calls:
        message["tool_calls"] = [call(index) for index in range(calls)]
    return ChatCompletionMessage.model_validate(message).model_dump()


SYSTEM, ASKS, ASKS_MORE = says("system", "WORD_1"), says("user", " WORD_2\n"), says("user", "WORD_3")
TOOLS = [tool(5), tool(6)]

PLAIN = {
    "user": [ASKS],
    "system": [SYSTEM, ASKS],
    "turns": [SYSTEM, ASKS, says("assistant", "WORD_4"), ASKS_MORE],
    "developer": [says("developer", "WORD_1"), ASKS],
    "empty content": [says("user", ""), says("assistant", " "), ASKS],
    "system parts": [says("system", parts("WORD_1", "WORD_4")), ASKS],
    "user parts": [says("user", parts("WORD_1", "WORD_4"))],
    "assistant parts": [ASKS, says("assistant", parts("WORD_1", "WORD_4")), ASKS_MORE],
    "one name": [says("user", "WORD_1", name="Ada")],
}
NEXT_TURNS = {
    "after text": [ASKS, answer("WORD_4"), ASKS_MORE],
    "after reasoning": [ASKS, answer("WORD_4", reasoning="Hm."), ASKS_MORE],
    "after inline reasoning": [ASKS, answer("<think>\nHm.\n</think>\n\nWORD_4"), ASKS_MORE],
    "after only reasoning": [ASKS, answer(None, reasoning="Hm."), ASKS_MORE],
    "after only inline reasoning": [ASKS, answer("<think>Hm.</think>"), ASKS_MORE],
    "after a call, without tools": [ASKS, answer(None, 1), result(0)],
}
WITH_TOOLS = {
    "tools": [SYSTEM, ASKS],
    "after a call": [ASKS, answer(None, 1), result(0)],
    "after a call and reasoning": [ASKS, answer(None, 1, "Hm."), result(0)],
    "after a call and text": [ASKS, answer("WORD_4", 1, "Hm."), result(0)],
    "after two calls": [ASKS, answer(None, 2), result(0), result(1)],
    "after a call and its answer": [ASKS, answer(None, 1), result(0), answer("WORD_4"), ASKS_MORE],
    "result parts": [ASKS, answer(None, 1), result(0) | {"content": parts("WORD_1", "WORD_4")}],
}
UNUSUAL = {
    "unknown role": [says("WORD_4", "WORD_1")],
    "two systems": [SYSTEM, says("system", "WORD_4"), ASKS],
    "late system": [ASKS, says("assistant", "WORD_4"), SYSTEM, ASKS_MORE],
    "two names": [ASKS | {"name": "WORD_1"}, says("assistant", "a"), ASKS_MORE | {"name": "WORD_4"}],
}
REQUESTS = (
    {name: {"messages": messages} for name, messages in (PLAIN | NEXT_TURNS | UNUSUAL).items()}
    | {name: {"messages": messages, "tools": TOOLS} for name, messages in WITH_TOOLS.items()}
    | {
        "documents": {"messages": [ASKS], "documents": [{"title": "A title", "text": "See WORD_1."}]},
        "continued": {
            "messages": [SYSTEM, ASKS, says("assistant", "WORD_4")],
            "continue_final_message": True,
        },
    }
)


def has_everything(prompt, request):
    prints_a_list = re.search(r"""['"]text\\?['"]: \\?['"]WORD""", prompt)
    encodes_twice = re.search(r'\{\\"WORD_7', prompt)
    words = re.findall(r"WORD_\d+", json.dumps(request))
    return (
        all(re.search(word + r"(?!\d)", prompt) for word in words) and not prints_a_list and not encodes_twice
    )


def reshaped(message, developer, joins_parts, null_content, text_arguments, renames_reasoning):
    message = {key: value for key, value in message.items() if value is not None}
    if message["role"] == "developer":
        message["role"] = developer
    if isinstance(message.get("content"), list) and joins_parts:
        message["content"] = "\n".join(part["text"] for part in message["content"])
    message.setdefault("content", None if null_content and "tool_calls" in message else "")
    if "tool_calls" in message and not text_arguments:
        message["tool_calls"] = [
            each | {"function": each["function"] | {"arguments": json.loads(each["function"]["arguments"])}}
            for each in message["tool_calls"]
        ]
    if "reasoning" in message and renames_reasoning:
        message |= dict.fromkeys(["reasoning_content", "thinking"], message["reasoning"])
    return message


def text_apart_from_calls(messages):
    for message in messages:
        if message.get("tool_calls") and (message.get("content") or "").strip():
            yield {key: value for key, value in message.items() if key != "tool_calls"}
            yield {key: value for key, value in message.items() if "reasoning" not in key} | {"content": None}
        else:
            yield message


def forms_of(request, source):
    """The requests that mean the same as this one, the most usual first."""
    developer = ["developer"] * bool(re.search(r"""['"]developer['"]""", source)) + ["system"]
    forms = []
    for apart, tools, *shape in itertools.product(
        [False, True], [None, []], developer, *3 * [[False, True]], [True, False]
    ):
        messages = list(text_apart_from_calls(request["messages"])) if apart else request["messages"]
        form = {"tools": tools} | request | {"messages": [reshaped(each, *shape) for each in messages]}
        if form not in forms:
            forms.append(form)
    return forms
