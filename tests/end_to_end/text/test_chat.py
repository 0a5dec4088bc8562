"""Chats through the program: where templates come from, the flags, and prompts against transformers'."""

import json
import shutil
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from client_chats import text_apart_from_calls
from conversations import Conversations, published_templates
from harness import (
    MODELS,
    ROOT,
    TINY,
    complete,
    convert,
    from_lines,
    hub_file,
    only_error,
    read_expected,
    run,
    run_job,
    to_lines,
)

TEMPLATE = ROOT / "tests/fixtures/templates/chat.jinja"
CHAT = {"messages": [{"role": "user", "content": "Who came?"}], "max_tokens": 8, "return_token_ids": True}


def model_with(name, text):
    shutil.copytree(TINY, "model")
    Path("model", name).write_text(text)
    return "model"


def test_a_chat_is_the_completion_of_its_prompt_in_a_folder_and_a_checkpoint():
    convert(model_with("chat_template.jinja", TEMPLATE.read_text()), "checkpoint")
    prompt = "<|endoftext|>2023-11-14\nuser: Who came?.\nassistant:"
    plain = {"prompt": prompt, "add_special_tokens": False, "max_tokens": 8, "seed": 1}
    for model in "model", "checkpoint":
        chat, completion = complete(model, [CHAT | {"seed": 1}, plain])
        assert (
            chat["prompt_token_ids"]
            == Tokenizer.from_file("model/tokenizer.json").encode(prompt, add_special_tokens=False).ids
        )
        assert chat["message"]["content"] == completion["text"] != ""


def test_the_flag_overrides_the_model_and_prompt_prints_what_a_job_gives():
    model = model_with("chat_template.json", '{"chat_template": "{% wrong"}')
    Path("saved.jinja").write_bytes(b"\xef\xbb\xbf" + TEMPLATE.read_bytes().replace(b"\n", b"\r\n"))
    (choice,) = complete(model, [CHAT], "--chat-template", "saved.jinja")
    flags = ["--chat", "--prompt", "Who came?", "--max-tokens", 8, "--chat_template", TEMPLATE.read_text()]
    assert run("--model", model, "--device", "cpu", *flags).stdout == choice["message"]["content"] + "\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--chat"], "the model has no chat template; send prompts, or give --chat-template"),
        (["--chat-template", "absent.jinja"], "--chat-template: cannot open absent.jinja"),
        (["--chat-template", "{% if %}"], "--chat-template: line 1 of the template"),
    ],
)
def test_what_cannot_work_is_refused_before_the_weights_load(flags, cause):
    stderr = run("--model", TINY, "--device", "cpu", "--prompt", "Hi", *flags, status=2).stderr
    assert cause in only_error(stderr)
    assert "loaded" not in stderr


def test_a_job_resumes_only_with_the_same_template_and_parser():
    tokenizer = Tokenizer.from_file(str(TINY / "tokenizer.json"))
    tokenizer.add_tokens(["<think>", "</think>"])
    model = model_with("tokenizer.json", tokenizer.to_str())

    def job(*flags, status=0):
        return run_job(model, [CHAT], "-o", "results.jsonl", *flags, status=status).stderr

    job("--chat-template", TEMPLATE, "--reasoning-parser", "deepseek_r1")
    message = from_lines(Path("results.jsonl").read_text())[0]["response"]["body"]["choices"][0]["message"]
    assert message["content"] is None and message["reasoning"]
    assert "complete already" in job(
        "--chat-template", TEMPLATE.read_text(), "--reasoning-parser=deepseek_r1"
    )
    assert '"reasoning_parser" was "deepseek_r1"' in job("--chat-template", TEMPLATE, status=2)
    assert '"chat_template" was' in job("--chat-template", "{{ 1 }}", status=2)


def test_the_tool_use_template_in_its_folder_serves_chats_with_tools():
    model = model_with("chat_template.jinja", "plain {{ tools }}{{ messages[0].content }}")
    Path("model/additional_chat_templates").mkdir()
    Path("model/additional_chat_templates/tool_use.jinja").write_text(
        "special {{ tools }}{{ messages[0].content }}"
    )
    convert(model, "checkpoint")
    scoring = CHAT | {"max_tokens": 0}
    requests = [scoring, scoring | {"tools": [{"type": "function", "function": {"name": "f"}}]}]
    tokenizer = Tokenizer.from_file(str(TINY / "tokenizer.json"))
    for source in model, "checkpoint":
        prompts = [tokenizer.decode(choice["prompt_token_ids"]) for choice in complete(source, requests)]
        assert [prompt.split()[0] for prompt in prompts] == ["plain", "special"]


def test_plan_counts_chats_and_special_tokens_inside_content():
    marked = {"messages": [{"role": "user", "content": [{"type": "text", "text": "a<|endoftext|>"}]}]}
    lines = to_lines([CHAT, marked, {"prompt": "<|endoftext|>"}])
    flags = ["--gpus", 1, "--gpu-memory", 80, "-i", "-", "--chat-template", TEMPLATE]
    printed = run("plan", "--model", TINY, *flags, stdin=lines).stdout
    assert "2 chats, 1 with special tokens inside content\n" in printed
    assert "\n  line 2: a message's content has special tokens\n" in printed
    assert f"--chat-template={TEMPLATE} " in printed.replace("'", "")


def test_special_tokens_in_content_are_tokenised_as_text():
    content = "a<|endoftext|>b"
    flags = ["--chat-template", "{{ bos_token }}{{ messages[0].content }}{{ bos_token }}"]
    (choice,) = complete(TINY, [CHAT | {"messages": [{"role": "user", "content": content}]}], *flags)
    tokenizer = Tokenizer.from_file(str(TINY / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    marker = tokenizer.token_to_id("<|endoftext|>")
    assert choice["prompt_token_ids"] == [
        marker,
        *tokenizer.encode(content, add_special_tokens=False).ids,
        marker,
    ]


def special_tokens(tokenizer):
    """Of a tokenizer of transformers, which unlike us finds these in content too."""
    return [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]


@pytest.fixture
def smollm2():
    expected = read_expected(MODELS / "smollm2_expected.json")
    for name in "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors":
        folder = hub_file(expected["model"], name, expected["revision"]).parent
    return folder


def test_a_published_model_answers_and_stops(smollm2):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    (choice,) = complete(smollm2, [CHAT | {"messages": messages, "temperature": 0, "max_tokens": 16}])
    assert (choice["message"]["content"], choice["finish_reason"]) == (
        "The capital of France is Paris.",
        "stop",
    )


def test_a_published_model_gives_the_prompts_and_answers_of_transformers(smollm2):
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    tokenizer = transformers.AutoTokenizer.from_pretrained(smollm2)
    model = transformers.AutoModelForCausalLM.from_pretrained(smollm2, dtype="float32")
    make = Conversations(1)
    make.unwanted = special_tokens(tokenizer)
    # The template has no place for calls.
    chats = [make.messages() for _ in range(12)]
    chats = [messages for messages in chats if not any("tool_calls" in each for each in messages)][:6]
    requests = [CHAT | {"messages": messages, "temperature": 0} for messages in chats]
    for messages, choice in zip(chats, complete(smollm2, requests), strict=True):
        inputs = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
        assert choice["prompt_token_ids"] == inputs["input_ids"][0].tolist()
        (tokens,) = model.generate(**inputs, do_sample=False, max_new_tokens=CHAT["max_tokens"]).tolist()
        assert choice["prompt_token_ids"] + choice["token_ids"] == tokens
        assert choice["message"]["content"] == tokenizer.decode(choice["token_ids"], skip_special_tokens=True)


def drops_text_beside_calls(tokenizer, source):
    """Whether the template shows a call, but not the text of its message. We then make two messages of it."""
    call = {"type": "function", "function": {"name": "the_call", "arguments": {}}}
    reply = {"role": "assistant", "content": "the text", "tool_calls": [call]}
    try:
        prompt = tokenizer.apply_chat_template(
            [CHAT["messages"][-1], reply], chat_template=source, tokenize=False
        )
    except Exception:  # whatever the template raises
        return False
    return "the_call" in prompt and "the text" not in prompt


def test_published_templates_give_the_prompts_of_transformers():
    transformers = pytest.importorskip("transformers")
    # Prompts of any length, for a model that never runs.
    config = json.loads((TINY / "config.json").read_text()) | {"max_position_embeddings": 8192}
    model = model_with("config.json", json.dumps(config))
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    for path in published_templates():
        make, source = Conversations(path.name), path.read_text(encoding="utf-8")
        make.unwanted = special_tokens(tokenizer)
        splits = drops_text_beside_calls(tokenizer, source)
        requests, expected = [], []
        for _ in range(200):
            request = {"messages": make.messages(), "continue_final_message": make.random() < 0.3}
            request["add_generation_prompt"] = not request["continue_final_message"] and make.random() < 0.8
            request["tools"] = [make.tool()] if "tools" in source and make.random() < 0.5 else None
            switches = make.switches() | {"date_string": "1 May 2025"}  # not transformers' clock
            requests.append(
                request | {"chat_template_kwargs": switches, "max_tokens": 0, "return_token_ids": True}
            )
            messages = request.pop("messages")
            if splits:
                messages = [
                    each | {"content": each["content"] or ""} for each in text_apart_from_calls(messages)
                ]
            arguments = {"conversation": messages, "chat_template": source} | request | switches
            try:
                expected.append(tokenizer.apply_chat_template(**arguments)["input_ids"])
            except Exception:  # whatever the template raises
                expected.append(None)
        results = from_lines(run_job(model, requests, "--chat-template", path).stdout)
        for result, tokens in zip(results, expected, strict=True):
            if result["response"]:
                assert result["response"]["body"]["choices"][0]["prompt_token_ids"] == tokens, path.name
            else:
                assert tokens is None or "the chat template leaves out" in result["error"]["message"]
        assert sum(bool(result["response"]) for result in results) > 50, path.name
