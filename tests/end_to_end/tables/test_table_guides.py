"""Runs the code blocks of the guides that use tables, as they stand."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from harness import BUILD, MODELS, ROOT, TINY, finish, hub_file, read_expected, start
from table_jobs import needs_arrow

pytestmark = needs_arrow
PUBLISHED = "HuggingFaceTB/SmolLM2-135M-Instruct"


def run_guide(name, model):
    """Returns what the last block prints."""
    Path("examples").symlink_to(ROOT / "examples")
    guide = (ROOT / "docs/guides" / name).read_text().replace(PUBLISHED, f"'{model}' --device cpu")
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", guide, re.M | re.S):
        interpreter = {"sh": "bash", "python": sys.executable}[language]
        with start([interpreter, "-c", code], env={"PATH": f"{BUILD}:{os.environ['PATH']}"}) as process:
            printed = finish(process).stdout
    return printed


def test_labels_and_probabilities_equal_transformers():
    revision = read_expected(MODELS / "smollm2_expected.json")["revision"]
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]:
        model = hub_file(PUBLISHED, name, revision).parent
    assert "kettle" in run_guide("label-a-dataset.md", model)
    table, reviews = pd.read_parquet("labels.parquet"), pd.read_parquet("reviews.parquet")
    pd.testing.assert_frame_equal(table[reviews.columns], reviews)
    expected = json.loads((ROOT / "tests/fixtures/review_labels.json").read_text())
    assert list(table.id) == list(expected)
    for row, probabilities in zip(table.itertuples(), expected.values(), strict=True):
        assert row.output == max(probabilities, key=probabilities.get)
        assert {score["text"]: score["probability"] for score in row.scores} == pytest.approx(
            probabilities, abs=1e-4
        )


def test_synthetic_data():
    shutil.copytree(TINY, "model")
    Path("model/chat_template.jinja").write_text(
        "{% for m in messages %}{{ m.content }} {% if m.role == 'user' %}She said,{% endif %}{% endfor %}"
    )
    printed = run_guide("make-synthetic-data.md", "model")
    judged = pd.read_parquet("judged.parquet")
    assert list(judged["sample"]) == [0, 1, 2] * 4 and judged.output.nunique() > 4
    assert judged.error.isna().all() and set(judged.output_2) <= {"Yes", "No"}
    assert printed.startswith(f"kept {len(pd.read_parquet('synthetic.parquet'))} of ")
