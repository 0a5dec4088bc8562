"""vLLM's flags for the tokenizer and the generation config, and the docs' own command lines."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pytest
from tokenizers import Tokenizer

from guides import code_blocks
from harness import (
    BUILD,
    MODELS,
    TINY,
    choices_of,
    complete,
    finish,
    from_lines,
    mpirun,
    only_error,
    run_job,
    start,
)
from serving import started_server

TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %} She said,"
CHAT = {"messages": [{"role": "user", "content": "It is a truth"}], "max_tokens": 3}


@pytest.fixture
def chat_model():
    shutil.copytree(TINY, "model")
    Path("model/chat_template.jinja").write_text(TEMPLATE)
    return "model"


def test_the_guide_runs(chat_model):
    blocks = code_blocks("guides/move-from-vllm.md", "sh")
    *batch, serve = [block.replace("HuggingFaceTB/SmolLM2-135M-Instruct", chat_model) for block in blocks]
    script = "".join(batch).replace("mpirun -np 2", shlex.join(map(str, mpirun(2))))
    with start(
        ["bash", "-ec", script], env={"PATH": f"{BUILD}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ""}
    ) as process:
        shown = finish(process)
    assert '"Name a river. She said,"' in shown.stdout
    assert "results.jsonl: complete\n2 requests: 2 completed (length 2)" in shown.stdout
    assert shown.stderr.count("note: ignoring vLLM's --trust-remote-code") == 2
    assert "context 500;" in shown.stderr
    results = from_lines(Path("results.jsonl").read_text())
    chat, completion = [result["response"]["body"]["usage"]["completion_tokens"] for result in results]
    assert chat > 4 and completion == 8

    _, _, *flags = shlex.split(serve.replace("\\\n", "").replace("--port 8000", "--device cpu"))
    with started_server(*flags) as server:
        status, answer = server.ask("/v1/chat/completions", CHAT | {"model": "small"})
    assert (status, json.loads(answer)["model"]) == (200, "small")


def test_the_pandas_recipe_reads_prompts_chats_and_errors(chat_model):
    run_job(
        chat_model,
        [{"prompt": "It is", "max_tokens": 3, "n": 2}, CHAT, {"prompt": ""}],
        "-o",
        "results.jsonl",
    )
    (recipe,) = code_blocks("slurm.md", "python")
    exec(recipe, names := {})
    table = names["results"]
    samples, (chat,) = choices_of("".join(Path("results.jsonl").read_text().splitlines(keepends=True)[:2]))
    assert list(table["custom_id"]) == ["1", "1", "2", "3"]
    assert list(table["text"][:3]) == [samples[0]["text"], samples[1]["text"], chat["message"]["content"]]
    assert list(table["error"].notna()) == [False, False, False, True]


def test_another_tokenizer_encodes_chats_and_constrains_on_every_replica():
    # The model's own tokenizer, with the ids of "a" and "b" exchanged.
    file = json.loads((TINY / "tokenizer.json").read_text())
    vocabulary = file["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    Path("other").mkdir()
    Path("other/tokenizer.json").write_text(json.dumps(file))
    Path("other/chat_template.jinja").write_text("{{ messages[0].content }}")
    prompt = {"prompt": "b", "max_tokens": 4, "return_token_ids": True, "guided_choice": ["a"]}
    flags = ["--tokenizer", "other", "-dp", 2, "--max-num-seqs", 1, "--max-num-batched-tokens", 4]
    *choices, chat = complete(TINY, [prompt] * 40 + [CHAT], *flags, ranks=2)
    assert {(*choice["prompt_token_ids"], choice["text"]) for choice in choices} == {
        (*Tokenizer.from_file("other/tokenizer.json").encode("b").ids, "a")
    }
    assert chat["message"]["content"]

    run_job(TINY, [prompt], "-o", "out")
    assert '"tokenizer" was unset' in only_error(
        run_job(TINY, [prompt], "-o", "out", "--tokenizer", "other", status=2).stderr
    )
    assert "no tokenizer.json" in only_error(
        run_job(TINY, [], "--tokenizer", MODELS / "llama", status=2).stderr
    )
    assert "local path" in only_error(run_job(TINY, [], "--revision", "v1", status=2).stderr)


def test_the_generation_config_comes_from_the_model_a_folder_or_nowhere(chat_model):
    request = {"prompt": "It is a truth", "temperature": 0, "return_token_ids": True, "max_tokens": 6}
    tokens = complete(TINY, [request])[0]["token_ids"]
    del request["max_tokens"]
    Path("folder").mkdir()
    Path("model/generation_config.json").write_text(
        json.dumps({"max_new_tokens": 2, "eos_token_id": tokens[3]})
    )
    Path("folder/generation_config.json").write_text(json.dumps({"max_new_tokens": 6}))
    for source, count in ("auto", 2), ("vllm", tokens.index(tokens[3]) + 1), ("folder", 6):
        assert (
            complete(chat_model, [request], "--generation-config", source)[0]["token_ids"] == tokens[:count]
        )
    assert "--generation-config" in only_error(
        run_job(TINY, [], "--generation-config", "absent", status=2).stderr
    )
