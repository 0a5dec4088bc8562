"""CSV and TSV, as Python's csv module writes them and as people save them."""

import csv
import gzip
import random
from pathlib import Path

import pytest

from table_jobs import echoed_rows, prompts_of, table_job, table_refusal, without_results

ROWS = [{"id": "007", "text": 'Élise said "no", twice; then left'}, {"id": "1e3", "text": "Two\nlines"}]
CLEAN = 'id,text\n007,"Élise said ""no"", twice; then left"\n1e3,"Two\nlines"\n'


def with_delimiter(delimiter):
    return CLEAN.replace("id,", f"id{delimiter}").replace(',"', f'{delimiter}"')


SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "semicolons": with_delimiter(";").encode(),
    "spaces": with_delimiter(", ").encode(),
    "unicode-text": with_delimiter("\t").encode("utf-16"),
    "crlf": CLEAN.replace('"\n', '"\r\n').replace("text\n", "text\r\n").encode(),
    "cr": CLEAN.replace('"\n', '"\r').replace("text\n", "text\r").encode(),
    "no-last-newline": CLEAN[:-1].encode(),
    "title": f"Reviews of May,\n,\n{CLEAN}".encode(),
    "sep-line": f"sep=;\n{with_delimiter(';')}".encode(),
    "empty-rows": CLEAN.replace("\n1e3", "\n\n,\n1e3").encode() + b",\n\n",
    "empty-columns": CLEAN.replace('"\n', '",,\n').replace("text\n", "text,,\n").encode(),
    "joined": CLEAN.replace("\n1e3", "\n\ufeffid,text\n1e3").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
}


def test_every_way_of_saving_gives_the_clean_rows():
    Path("forms").mkdir()
    for name, contents in SAVED_AS.items():
        Path(f"forms/{name}.csv").write_bytes(contents)
    rows = echoed_rows("forms")
    assert without_results(rows) == ROWS * len(SAVED_AS)
    assert [row["output"] for row in rows] == [row["text"] for row in rows]


def test_random_cells_come_back_as_the_csv_module_wrote_them():
    chance = random.Random(5)
    pieces = [",", ";", "\t", "|", '"', '""', "\n", "\r\n", "\r", " ", "\\", "é", "😀", "a", "0", "{{ x }}"]
    rows = []
    for part in range(24):
        cells = [["".join(chance.choices(pieces, k=chance.randrange(6))) for _ in "ab"] for _ in range(20)]
        written = [{"left": left, "text": "x", "right": right} for left, right in cells]
        quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        with Path(f"part-{part}.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(written[0]), delimiter=",;\t|"[part % 4], quoting=quoting)
            writer.writeheader()
            writer.writerows(written)
        rows += written
    assert without_results(echoed_rows("part-*.csv")) == rows


def test_a_name_finds_its_column_in_another_case_and_with_spaces():
    Path("in.csv").write_text("Review Text,Größe\nGood,XL\n", encoding="utf-8")
    (row,) = echoed_rows("in.csv", "{{ review_text }} {{ row['Größe'] }}")
    assert (row["Review Text"], row["output"]) == ("Good", "Good XL")


def test_a_file_of_one_column_has_no_delimiter():
    Path("in.csv").write_text('text\nWell, no; yes\n\n"A, b"\n""\n')
    assert prompts_of("in.csv", "<{{ text }}>") == ["<Well, no; yes>", "<A, b>", "<>"]


def test_a_tsv_without_quoting_keeps_its_quotation_marks():
    Path("in.tsv").write_text('id\ttext\n1\t"Go"\n2\t"Stop," she said\n3\t"Why\n')
    assert prompts_of("in.tsv") == ['"Go"', '"Stop," she said', '"Why']


def test_a_skipped_title_is_reported():
    Path("in.csv").write_bytes(SAVED_AS["title"])
    assert "header of in.csv is on line 3" in table_job("in.csv", "{{ text }}", "--max-tokens", 0).stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b'id,text\n1,"Hello\n2,Bye\n', "line 2 of in.csv opens a quote that is never closed"),
        (b'id,text\n1,"Hi" he said\n', "line 2 of in.csv has a cell that begins with a quote"),
        (b"id,text\n1,Hello, you\n", "line 2 of in.csv has 3 cells, but its header has 2"),
        (b"id,text\n1,Hello\nTotal\n", "line 3 of in.csv has 1 cell,"),
        ("id,text\n1,Café\n".encode("cp1252"), "line 2 of in.csv is not UTF-8"),
        (b"id;body\n1;Hello\n", 'no column "text", which --template names; its columns are "id", "body"'),
        (b"id,kind\n1,image\n2,text\n3,text\n", 'the first row of in.csv lacks one of the columns "text"'),
        (b"Text\nid,text\n1,Hello\n", "both line 1 and line 2 of in.csv could be the header"),
        (b"Text,TEXT\na,b\n", 'could be any of "Text", "TEXT"'),
        (b"text,text\na,b\n", 'two columns named "text"'),
        (b"PK\x03\x04\x14\x00", "a spreadsheet"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_cause(contents, message):
    Path("in.csv").write_bytes(contents)
    assert message in table_refusal("in.csv")
