#!/usr/bin/env python3
"""The demo's two steps in pandas: it writes a Parquet dataset, and shows the table that labels it."""

import argparse
from pathlib import Path

import pandas as pd

REVIEWS = Path(__file__).resolve().parent.parent / "examples/reviews.csv"


def show(path: Path) -> None:
    table = pd.read_parquet(path)
    table["probability"] = [max(score["probability"] for score in scores) for scores in table.scores]
    shown = table[["id", "product", "text", "output", "probability"]]
    print(shown.to_string(index=False, max_colwidth=60, float_format="{:.4f}".format))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["write", "show"])
    parser.add_argument("table", type=Path)
    arguments = parser.parse_args()
    if arguments.step == "write":
        pd.read_csv(REVIEWS, dtype=str).to_parquet(arguments.table)
    else:
        show(arguments.table)


if __name__ == "__main__":
    main()
