import json
import re
import shlex
from pathlib import Path

import jinja2
import pytest

from harness import TINY, from_lines, only_error, run, to_lines
from model_shapes import CONFIGS

SIZE = r"([\d.]+) ([KMG]iB|B)"
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def sizes_in(line):
    return [float(amount) * UNITS[unit] for amount, unit in re.findall(SIZE, line)]


def dummy(name):
    Path(name).mkdir(exist_ok=True)
    Path(name, "config.json").write_text(json.dumps(CONFIGS[name]))
    return ["--model", name, "--load-format", "dummy"]


def plan(model, gpus, memory, *flags, **settings):
    return run("plan", *model, "--gpus", gpus, "--gpu-memory", memory, *flags, **settings)


def chosen(output):
    (line,) = [line for line in output.splitlines() if line.startswith("* ")]
    return line


def test_plan_counts_what_the_job_counts_and_its_command_runs():
    name = "it's $(a) file; really"
    lines = to_lines(
        [
            {"custom_id": "a", "prompt": "It is a truth", "n": 3},
            {"custom_id": "a", "prompt": "again"},
            {"prompt": [5] * 40, "max_tokens": 2, "colour": "red"},
            {"prompt": [5] * 64},
        ]
    )
    Path(name).write_text(lines + "{broken\n")
    output = plan(["--model", TINY], 2, 16, "-i", name, "--max-tokens", 4, "--max-model-len", 64).stdout

    launcher, _, ranks, program, *flags = shlex.split(output.splitlines()[-1])
    assert (launcher, program) == ("mpirun", "infer_dist")
    run(*flags, "--device", "cpu", ranks=ranks)
    results = from_lines(Path("results.jsonl").read_text())
    usages = [result["response"]["body"]["usage"] for result in results if result["response"]]
    prompt_tokens = sum(usage["prompt_tokens"] for usage in usages)
    assert f"5 requests with 4 samples; {prompt_tokens} prompt tokens, 40 in the longest; up to 14 " in output
    errors = [result for result in results if result["error"]]
    assert len(errors) == 3
    for result in errors:
        assert f"1 request would fail with {result['error']['code']}" in output
        assert f"line {result['line']}: " in output
    assert 'ignoring the field "colour"' in output


def test_plan_without_gpus_shows_the_first_prompts_as_jinja_renders_them():
    template = (
        "{% for message in messages %}<|endoftext|>{{ message.role }}: {{ message.content }} \n{% endfor %}>"
    )
    messages = [{"role": "system", "content": 'Say "no".'}, {"role": "user", "content": "é\x1b[2J\n\nWhy?"}]
    requests = [{"prompt": ""}, {"messages": messages}, {"prompt": "one " + "and " * 700 + "last"}] + [
        {"prompt": "x"}
    ] * 5
    Path("requests.jsonl").write_text(to_lines(requests))
    Path("model").mkdir()
    config = json.loads((TINY / "config.json").read_text()) | {"max_position_embeddings": 1024}
    Path("model/config.json").write_text(json.dumps(config))
    job = [
        "--model",
        "model",
        "--tokenizer",
        TINY,
        "--chat-template",
        template,
        "-i",
        "requests.jsonl",
        "-o",
        "out",
        "-tp",
        2,
    ]
    output = run("plan", *job).stdout

    previews = dict(re.findall(r"^line (\d): \d+ prompt tokens.*\n((?:  .*\n)+)", output, re.M))
    assert list(previews) == ["2", "3", "4"]
    assert "".join(map(json.loads, previews["2"].splitlines())) == jinja2.Template(template).render(
        messages=messages
    )
    assert re.fullmatch(r'  "one and .*\n  \.\.\. \d+ more tokens \.\.\.\n.* and last"\n', previews["3"])
    assert "line 1: the prompt is empty" in output
    assert "another job will repeat their samples" in output
    assert not list(Path().glob("out*"))


@pytest.mark.parametrize(
    "model, gpus, flags, layout",
    [
        ("llama-3.1-8b", 8, [], "-tp 1 -pp 1 -dp 8"),
        ("llama-3.1-70b", 8, [], "-tp 4 -pp 1 -dp 2"),
        ("llama-3.1-70b", 2, [], "-tp 2 -pp 1 -dp 1"),
        ("llama-3.1-70b", 8, ["--gpus-per-node", 2], "-tp 2 -pp 4 -dp 1"),
    ],
)
def test_plan_recommends_the_most_replicas_that_have_room(model, gpus, flags, layout):
    output = plan(dummy(model), gpus, 80, *flags).stdout
    assert layout in chosen(output)
    assert layout in output.splitlines()[-1]
    assert model == "llama-3.1-8b" or "-tp 1 -pp 1 " not in output


def test_plan_refuses_what_cannot_run():
    assert "no layout of 1 GPU works" in only_error(plan(dummy("llama-3.1-70b"), 1, 80, status=2).stderr)
    for memory in ("nan", 0, 81559):
        assert "--gpu-memory" in only_error(plan(["--model", TINY], 1, memory, status=2).stderr)
    assert "absent" in only_error(plan(["--model", TINY], 1, 16, "-i", "absent", status=2).stderr)
    assert "invalid_json" in plan(["--model", TINY], 1, 16, "-i", "-", stdin='{"a"\n', status=3).stdout


@pytest.mark.usefixtures("one_gpu")
def test_gpu_memory_is_within_5_percent_of_the_plan():
    """It fills the GPU, which has to be idle."""
    from speed_runs import describe_device

    model = dummy("llama-3.2-1b")
    log = run("bench", *model, "--device", "cuda", "--input-len", 8, "--output-len", 1).stderr
    (summary,) = [line for line in log.splitlines() if "; weights " in line]
    planned = sizes_in(chosen(plan(model, 1, describe_device("cuda")["device_bytes"] / 2**30).stdout))
    print(planned, summary)
    assert planned == pytest.approx(sizes_in(summary[summary.index("; weights ") :]), rel=0.05)
