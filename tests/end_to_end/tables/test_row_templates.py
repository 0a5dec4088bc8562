"""How rows become requests, and results become columns."""

import gzip
import json
from pathlib import Path

import jinja2
import pytest
from tokenizers import Tokenizer

from harness import TINY, choices_of, from_lines, only_error, run, run_job, to_lines
from table_jobs import ECHO, MODEL, echoed_rows, prompts_of, table_job, table_refusal

CHAT = ["--chat-template", "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}assistant:"]
TOKENIZER = Tokenizer.from_file(str(TINY / "tokenizer.json"))


def write_rows(rows, name="in.jsonl"):
    Path(name).write_text(to_lines(rows))
    return name


def test_prompts_equal_jinja2s_and_values_are_only_data():
    rows = [
        {"text": '{{ secret }} {% if %} "\\', "secret": "no", "options": ["a", "b"], "meta": {"n": 1.5}},
        {"text": "Plain", "secret": "no", "options": [], "meta": {"n": 2}},
    ]
    source = (
        "[{{ text }}]{% for o in options %} {{ loop.index }}={{ o }}{% endfor %}{{ '!' if meta.n > 1.7 }}\n"
    )
    Path("prompt.jinja").write_text(source, encoding="utf-8-sig")
    assert prompts_of(write_rows(rows), "@prompt.jinja") == [
        jinja2.Template(source).render(row) for row in rows
    ]


def test_a_special_token_is_one_in_the_template_and_text_in_a_value():
    fields = json.dumps({"max_tokens": 0, "return_token_ids": True})
    source = write_rows([{"text": "a<|endoftext|>b"}, {"text": "a"}])
    spelled, plain = from_lines(
        table_job(source, "{{ text | trim }}<|endoftext|>", "--request-defaults", fields).stdout
    )
    assert plain["prompt_token_ids"] == TOKENIZER.encode("a<|endoftext|>").ids
    *text, end = spelled["prompt_token_ids"]
    assert end == TOKENIZER.token_to_id("<|endoftext|>") and end not in text
    assert text[0] == plain["prompt_token_ids"][0] and TOKENIZER.decode(text) == "a<|endoftext|>b"


def test_a_missing_value_fails_its_row_instead_of_printing_none():
    source = write_rows([{"text": None}, {"other": 1}, {"text": "Hi"}, {}])
    rows = echoed_rows(source, "Say {{ text | trim }}")
    assert [row["output"] for row in rows] == [None, None, "Say Hi", None]
    assert rows[0]["error"].startswith("invalid_request: ") and 'no value for "text"' in rows[1]["error"]
    assert prompts_of(source, "Say {{ text or '' }}.") == ["Say .", "Say .", "Say Hi.", "Say ."]
    failed = table_job(write_rows([{"meta": {"a": 1}}]), "{{ meta.b }}", status=3).stdout
    assert '"b" is undefined' in json.loads(failed)["error"]


def test_json_rows_keep_their_text():
    Path("in.jsonl").write_text('{"n": 1.10, "big": 12345678901234567890123, "text": "\\u0041"}\n')
    table_job("in.jsonl", "{{ text }}", *ECHO, "-o", "out.jsonl.gz")
    written = gzip.decompress(Path("out.jsonl.gz").read_bytes()).decode()
    assert written.startswith(Path("in.jsonl").read_text()[:-2] + ',"output":"A",')


def test_samples_equal_those_of_the_same_requests():
    rows = [{"key": f"k{index}", "text": text} for index, text in enumerate(["Emma was", "It is a", "She"])]
    fields = {"n": 3, "max_tokens": 12, "stop": ["e", ","], "temperature": 1, "return_token_ids": True}
    flags = ["--id-column", "key", "--system", "Be brief.", "--request-defaults", json.dumps(fields)]
    table = from_lines(table_job(write_rows(rows), "Go on: {{ text }}", *flags, *CHAT).stdout)
    system = {"role": "system", "content": "Be brief."}
    requests = [
        {"custom_id": row["key"], "messages": [system, {"role": "user", "content": f"Go on: {row['text']}"}]}
        | fields
        for row in rows
    ]
    expected = [
        row
        | {
            "sample": choice["index"],
            "output": choice["message"]["content"],
            "token_ids": choice["token_ids"],
            "prompt_token_ids": choice["prompt_token_ids"],
            "finish_reason": choice["finish_reason"],
            "prompt_tokens": len(choice["prompt_token_ids"]),
            "completion_tokens": len(choice["token_ids"]),
            "error": None,
        }
        for row, choices in zip(rows, choices_of(run_job(TINY, requests, *CHAT).stdout), strict=True)
        for choice in choices
    ]
    assert table == expected
    assert len({row["completion_tokens"] for row in table[:3]}) > 1
    assert prompts_of("in.jsonl", "{{ text }}", "--no-chat", *CHAT) == [row["text"] for row in rows]


def test_a_wrong_id_fails_each_of_its_samples():
    source = write_rows([{"id": key, "text": "a"} for key in [7, None, 7]])
    flags = ["--id-column", "id", "--request-defaults", '{"n": 2, "max_tokens": 1}']
    rows = from_lines(table_job(source, "{{ text }}", *flags).stdout)
    assert [row["sample"] for row in rows] == [0, 1] * 3
    codes = [row["error"] and row["error"].split(":")[0] for row in rows]
    assert codes == [None] * 2 + ["invalid_request"] * 2 + ["duplicate_custom_id"] * 2


def test_one_jobs_output_feeds_the_next():
    table_job(write_rows([{"text": "a"}]), "{{ text }}b", *ECHO, "-o", "first.jsonl")
    judged = table_job("first.jsonl", "{{ output }}c", *ECHO)
    row = json.loads(judged.stdout)
    assert (row["output"], row["output_2"], row["error_2"]) == ("ab", "abc", None)
    assert "the new output is output_2" in judged.stderr


def test_folders_and_patterns_are_read_in_natural_order():
    Path("data").mkdir()
    for number in 10, 2, 1:
        write_rows([{"text": str(number), "prompt": "a"}], f"data/part-{number}.jsonl")
    for other in "README.md", "_SUCCESS", ".hidden.jsonl":
        Path("data", other).write_text("other")
    assert prompts_of("data") == prompts_of("d*/part-*") == ["1", "2", "10"]
    assert len(choices_of(run(*MODEL, "-i", "data", "--max-tokens", 0).stdout)) == 3
    assert "no file matches data/*.csv" in table_refusal("data/*.csv")
    assert "is also the output" in table_refusal(
        "data", "{{ text }}", "-o", "data/part-2.jsonl", "--overwrite"
    )
    Path("data/copy.csv").write_text("text\n1\n")
    assert "both .csv and .jsonl" in table_refusal("data")


def test_defaults_fill_in_only_what_a_request_leaves_out():
    user = {"role": "user", "content": "Hi"}
    requests = [
        {"messages": [user]},
        {"messages": [{"role": "system", "content": "Own"}, user], "n": None, "guided_choice": ["no"]},
        {"prompt": "Hi", "max_tokens": 1, "extra_body": {"n": 1}},
    ]
    fields = {"n": 2, "max_completion_tokens": 9, "return_token_ids": True}
    fields["extra_body"] = {"structured_outputs": {"choice": ["yes indeed"]}}
    flags = ["--system", 'Say "\\".', "--request-defaults", json.dumps(fields), *CHAT]
    plain, own, prompt = choices_of(run_job(TINY, requests, *flags).stdout)
    assert [choice["message"]["content"] for choice in plain + own] == ["yes indeed"] * 2 + ["no"] * 2
    assert TOKENIZER.decode(plain[0]["prompt_token_ids"]) == 'system: Say "\\".\nuser: Hi\nassistant:'
    assert TOKENIZER.decode(own[0]["prompt_token_ids"]) == "system: Own\nuser: Hi\nassistant:"
    assert [len(choice["token_ids"]) for choice in prompt] == [1]


@pytest.mark.parametrize(
    ("template", "flags", "message"),
    [
        ("{{ txet }}", [], 'no column "txet"'),
        ("{{ row['txet'] }}", [], 'no column "txet"'),
        ("{text}", [], "reads no column"),
        ("{{ text", [], "--template: line 1"),
        ("{{ text }}", ["--id-column", "key"], 'no column "key", which --id-column names'),
        ("{{ text }}", ["--system", "Hi"], "the model has no chat template"),
        ("{{ text }}", ["--request-defaults", '{"max_token": 1}'], "did you mean max_tokens"),
        ("{{ text }}", ["--request-defaults", '{"colour": 1}'], '"colour" is not a request field'),
        ("{{ text }}", ["--request-defaults", '{"n": 0}'], "--request-defaults: n must be"),
        ("{{ text }}", ["--request-defaults", '{"top_p": 1}', "--top-p", 1], "and by --top-p"),
        ("{{ text }}", ["-o", "out.csv"], "not .csv"),
    ],
)
def test_refusals(template, flags, message):
    assert message in table_refusal(write_rows([{"text": "a"}]), template, *flags)


def test_a_line_that_is_no_row_refuses_the_table():
    Path("in.jsonl").write_text('{"text": "a"}\n\n{"text": "b\n')
    assert "line 3 of in.jsonl is not a row" in table_refusal("in.jsonl")


def test_table_flags_need_a_template():
    assert "needs --template" in only_error(run(*MODEL, "-i", "-", "--id-column", "id", status=2).stderr)


def test_plan_counts_a_tables_rows_and_repeats_its_flags():
    flags = ["-i", write_rows([{"text": "a"}] * 3), "--template", "{{ text }}", "--limit", 2]
    plan = run("plan", "--model", TINY, "--gpus", 1, "--gpu-memory", 80, *flags).stdout
    assert "2 requests" in plan and "--template='{{ text }}' --limit=2" in plan
