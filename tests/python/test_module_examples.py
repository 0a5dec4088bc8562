"""The examples of docs/attention.md. CTest runs the one in C++."""

from __future__ import annotations

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("language", "name"), [("cpp", "paged_attention.cpp"), ("python", "paged_attention.py")]
)
def test_the_reference_shows_the_example_as_it_is(language, name):
    example = (ROOT / "examples" / name).read_text()
    assert f"```{language}\n{example}```" in (ROOT / "docs/attention.md").read_text()


def test_the_python_example_runs(capsys):
    pytest.importorskip("torch")
    runpy.run_path(str(ROOT / "examples/paged_attention.py"))
    assert "agrees with PyTorch" in capsys.readouterr().out
