"""Parquet and Arrow files in, and Parquet out, compared with what pyarrow and pandas read."""

import base64
import datetime
import decimal
import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import PROGRAM, finish, only_error, start, to_lines
from table_jobs import (
    ECHO,
    MODEL,
    RESULT_COLUMNS,
    echoed_rows,
    needs_arrow,
    prompts_of,
    rows_of,
    table_job,
    table_refusal,
    without_results,
)

pytestmark = needs_arrow

MANY_TYPES = pa.table(
    {
        "text": pa.array(["One", "Two", "Three"], pa.large_string()),
        "count": pa.array([2**64 - 1, None, 0], pa.uint64()),
        "weight": pa.array([0.1, 2, float("inf")], pa.float32()),
        "flag": [True, None, False],
        "kind": pa.array(["b", "a", "b"]).dictionary_encode(),
        "when": pa.array([0, 86_400_123, None], pa.timestamp("ms", "Europe/Paris")),
        "day": [datetime.date(2024, 2, 1), None, None],
        "price": [decimal.Decimal("1.50"), None, None],
        "bytes": [b"\xff\x00", b"", None],
        "tags": [["a", None], [], None],
        "meta": [{"a": 1, "b": [{"c": "x"}]}, None, {"a": None, "b": []}],
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "nothing": [None] * 3,
    }
)


def write_ipc(path, table, new_writer=pa.ipc.new_stream):
    with new_writer(str(path), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


def write_many_types(name):
    if name.endswith(".parquet"):
        pq.write_table(MANY_TYPES, name, row_group_size=2)
    else:
        write_ipc(name, MANY_TYPES, pa.ipc.new_stream if name.endswith(".arrow") else pa.ipc.new_file)


@pytest.mark.parametrize(("name", "samples"), [("in.parquet", 1), ("in.arrow", 2), ("in.feather", 1)])
def test_columns_keep_their_types_and_values(name, samples):
    write_many_types(name)
    fields = json.dumps({"n": samples, "max_tokens": 1})
    table_job(name, "{{ text }}", "--request-defaults", fields, "-o", "out.parquet")
    table = pq.read_table("out.parquet", page_checksum_verification=True)
    assert table.column_names == MANY_TYPES.column_names + ["sample"] * (samples > 1) + RESULT_COLUMNS
    kept = table.select(MANY_TYPES.column_names)
    assert kept.schema.types == MANY_TYPES.schema.types
    assert kept.to_pylist() == [row for row in MANY_TYPES.to_pylist() for _ in range(samples)]


def test_values_as_json_and_in_a_template():
    write_many_types("in.parquet")
    template = "{{ count }} {{ weight }} {{ kind }} {{ day }} {{ meta.b[0].c }} {{ map.k + 1 }} {{ flag }}"
    first, second, third = echoed_rows("in.parquet", template)
    assert first["output"] == f"{2**64 - 1} 0.1 b 2024-02-01 x 2 True"
    for name in "text", "count", "flag", "kind", "tags", "meta", "nothing":
        assert [row[name] for row in (first, second, third)] == MANY_TYPES[name].to_pylist()
    assert [repr(row["weight"]) for row in (first, second, third)] == ["0.1", "2.0", "None"]
    assert pd.Timestamp(second["when"]) == MANY_TYPES["when"][1].as_py()
    assert (first["price"], base64.b64decode(first["bytes"])) == ("1.50", b"\xff\x00")


def test_sparks_timestamps_do_not_overflow():
    last_day = datetime.datetime(9999, 12, 31, 1, 2, 3, 456789)
    table = pa.table({"text": ["a"], "until": [last_day]})
    pq.write_table(table, "in.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    table_job("in.parquet", "{{ text }}", *ECHO, "-o", "out.parquet")
    assert rows_of("out.parquet")[0]["until"] == last_day


def test_pandas_gets_its_own_frame_back():
    frame = pd.DataFrame(
        {
            "text": ["a", "b", "c"],
            "stars": pd.array([5, None, 1], "Int8"),
            "size": pd.Categorical(["L", "S", "L"], ["S", "M", "L"], ordered=True),
        },
        index=pd.Index([30, 10, 21], name="key"),
    )
    frame.to_parquet("in.parquet")
    table_job("in.parquet", "{{ key }}{{ text }}", *ECHO, "-o", "out.parquet")
    labelled = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(labelled[frame.columns], frame)
    assert list(labelled.output) == ["30a", "10b", "21c"]


def test_json_rows_get_the_types_that_fit_all_of_them():
    rows = [
        {"text": "2024-01-01", "score": 1, "mixed": 1, "long": 2**60 + 1, "meta": {"a": []}, "empty": {}},
        {"text": "b", "score": 0.5, "mixed": "x", "long": 0.5, "meta": {"a": [1], "b": True}, "late": "z"},
    ]
    Path("in.jsonl").write_text(to_lines(rows))
    log = table_job("in.jsonl", "{{ text }}", *ECHO, "-o", "out.parquet").stderr
    assert 'no one type fits the column "mixed"' in log
    assert without_results(rows_of("out.parquet")) == [
        rows[0]
        | {"mixed": "1", "long": str(2**60 + 1), "meta": {"a": [], "b": None}, "empty": "{}", "late": None},
        rows[1] | {"mixed": '"x"', "long": "0.5", "empty": None},
    ]


def test_files_of_several_formats_and_widths_make_one_table():
    schema = pa.schema([("text", pa.string()), pa.field("n", pa.int8(), nullable=False)])
    pq.write_table(pa.table({"text": ["a"], "n": [1]}, schema), "a.parquet")
    Path("b.csv").write_text("code,text\n007,b\n")
    write_ipc("c.arrow", pa.table({"n": [2**40], "text": pa.array(["c"], pa.large_string())}))
    pq.write_table(schema.empty_table(), "empty.parquet")
    others = ["-i", "b.csv", "-i", "empty.parquet", "-i", "c.arrow"]
    table_job("a.parquet", "{{ text }}", *others, *ECHO, "-o", "out.parquet")
    assert pq.read_table("out.parquet", columns=["output", "n", "code"]).to_pydict() == {
        "output": ["a", "b", "c"],
        "n": [1, None, 2**40],
        "code": [None, "007", None],
    }
    pq.write_table(pa.table({"text": ["d"], "n": ["one"]}), "d.parquet")
    assert "Field n " in table_refusal("a.parquet", "{{ text }}", "-i", "d.parquet", "-o", "other.parquet")


def test_an_input_without_rows_gives_a_table_with_its_columns():
    pq.write_table(MANY_TYPES.slice(0, 0), "in.parquet")
    table_job("in.parquet", "{{ text }}", "-o", "out.parquet")
    assert pd.read_parquet("out.parquet").shape == (0, MANY_TYPES.num_columns + len(RESULT_COLUMNS))


def test_a_folder_as_datasets_saves_it():
    folder = Path("saved/train")
    folder.mkdir(parents=True)
    names = ["data-00000-of-00002.arrow", "data-00001-of-00002.arrow"]
    for name, text in zip([*names, "cache-1f.arrow"], ["a", "b", "mapped"], strict=True):
        write_ipc(folder / name, pa.table({"text": [text]}))
    (folder / "dataset_info.json").write_text("{}")
    assert prompts_of(folder) == ["a", "b"]
    (folder / "state.json").write_text(
        json.dumps({"_data_files": [{"filename": name} for name in names[::-1]]})
    )
    assert prompts_of(folder) == ["b", "a"]
    Path("saved/dataset_dict.json").write_text('{"splits": ["train"]}')
    assert "such as saved/train" in table_refusal("saved")


def test_parquet_from_a_pipe():
    write_many_types("in.parquet")
    with start(
        [
            "sh",
            "-c",
            'cat in.parquet | "$@"',
            "sh",
            PROGRAM,
            *MODEL,
            "-i",
            "-",
            *ECHO,
            "--template",
            "{{ text }}",
            "-o",
            "out.parquet",
        ]
    ) as process:
        finish(process)
    assert list(pd.read_parquet("out.parquet").output) == ["One", "Two", "Three"]


def test_damaged_and_unsuitable_files_are_refused():
    write_many_types("in.parquet")
    assert '"bytes" of in.parquet holds bytes' in table_refusal("in.parquet", "{{ bytes }}")
    assert 'in.parquet has no column "body"' in table_refusal("in.parquet", "{{ body }}")
    assert "not .parquet" in table_refusal("in.parquet", "{{ text }}", "-o", "out.parquet.gz")

    pq.write_table(pa.table({"text": ["Hello"]}), "bit.parquet", compression="none", write_page_checksum=True)
    Path("bit.parquet").write_bytes(Path("bit.parquet").read_bytes().replace(b"Hello", b"Jello"))
    assert "checksum" in table_refusal("bit.parquet")
    Path("cut.parquet").write_bytes(Path("in.parquet").read_bytes()[:-9])
    assert "cannot read cut.parquet" in table_refusal("cut.parquet")
    write_ipc("cut.arrow", pa.table({"text": ["a"]}))
    Path("cut.arrow").write_bytes(Path("cut.arrow").read_bytes()[:-8])
    assert "cut short" in table_refusal("cut.arrow")
    Path("lfs.parquet").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in table_refusal("lfs.parquet")


def test_without_its_arrow_library_the_program_refuses_only_what_needs_it():
    program = shutil.copy(PROGRAM, "infer_dist")
    write_many_types("in.parquet")
    Path("in.csv").write_text("text\nHello\n")

    def log_of(source, output, status):
        with start(
            [f"./{program}", *MODEL, *ECHO, "--template", "{{ text }}", "-i", source, "-o", output]
        ) as process:
            return finish(process, status).stderr

    assert "in.parquet needs Apache Arrow" in only_error(log_of("in.parquet", "out.jsonl", 2))
    assert "out.parquet needs Apache Arrow" in only_error(log_of("in.csv", "out.parquet", 2))
    log_of("in.csv", "out.jsonl", 0)
    assert rows_of("out.jsonl")[0]["output"] == "Hello"
