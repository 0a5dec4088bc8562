"""Generated chats, and the published templates to try them on."""

import random

import pytest

from harness import ROOT
from text.test_tokenizer import FRAGMENTS

SAMPLE_TEMPLATES = ROOT.parent / "shared/samples/chat-templates"
MARKERS = [
    "{{ 1 + 1 }}",
    "{% if %}",
    "{#",
    "%s",
    "<think>",
    "</think>\n",
    "<|im_end|>",
    "<s>",
    "<tool_response>",
]


def published_templates(folder=""):
    paths = sorted((SAMPLE_TEMPLATES / folder).glob("*.jinja"))
    if not paths:
        pytest.skip(f"{SAMPLE_TEMPLATES / folder} has no templates")
    return paths


class Conversations(random.Random):
    unwanted = ()  # strings to keep out of the generated texts

    def text(self):
        text = "".join(self.choices(FRAGMENTS + 2 * MARKERS, k=self.randrange(8)))
        return self.text() if any(each in text for each in self.unwanted) else text

    def data(self, depth=2):
        if depth and self.random() < 0.4:
            return self.record(depth - 1) if self.random() < 0.6 else [self.data(depth - 1), self.data(0)]
        real = self.uniform(-1, 1) * 10.0 ** self.randint(-20, 20)
        return self.choice([self.text(), None, True, self.randint(-9, 9), 2**64, real, 3.0, []])

    def record(self, depth=2):
        return {self.text(): self.data(depth) for _ in range(self.randrange(4))}

    def tool(self):
        function = {"name": self.text() + "f", "parameters": self.record(), "description": self.text()}
        return {"type": "function", "function": function}

    def messages(self):
        roles = ["system"] * self.randrange(2) + (["user", "assistant"] * 3)[: self.randint(1, 6)]
        messages = []
        for role in roles:
            messages.append({"role": role, "content": self.text()})
            if role == "assistant" and self.random() < 0.2:
                messages[-1]["reasoning_content"] = self.text()
            if role == "assistant" and self.random() < 0.3:
                calls = [{"name": "f", "arguments": self.record()} for _ in range(self.choice([1, 1, 2]))]
                messages[-1]["tool_calls"] = [{"type": "function", "function": call} for call in calls]
                messages += [{"role": "tool", "content": self.text()} for _ in calls]
        return messages

    def switches(self):
        names = ["enable_thinking", "tools_in_user_message"]
        return {name: self.random() < 0.5 for name in names if self.random() < 0.5}
