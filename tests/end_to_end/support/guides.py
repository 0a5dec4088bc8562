"""Reads the code blocks of a page in docs/, so that a test runs what the reader sees."""

import re
import textwrap

from harness import ROOT


def code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return [textwrap.dedent(block) for block in re.findall(rf"```{language}\n(.*?)^ *```", text, re.S | re.M)]
