"""Draws our speed beside the baseline's as an SVG. It has no background, and suits light and dark pages."""

from xml.sax.saxutils import escape

from speed_report import Row

TEXT, OURS, THEIRS = "#767e88", "#2f81f7", "#9aa1a9"
# In pixels.
WIDTH, BARS_LEFT, LONGEST_BAR, BAR_HEIGHT, ROW_HEIGHT, TOP = 720, 250, 350, 16, 50, 40


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.0f}" height="{BAR_HEIGHT}" fill="{colour}"/>'


def draw_chart(rows: list[Row]) -> str:
    """Of the rows that have both figures. Each is scaled so that all the baseline's bars are equally long."""
    pairs = [(row.work, row.ours.value, row.reference.value) for row in rows if row.ours and row.reference]
    if not pairs:
        raise ValueError("no row has both our figure and the baseline's")
    unit = LONGEST_BAR / max(1, *(ours / theirs for _, ours, theirs in pairs))
    parts = [text(BARS_LEFT - 12, 21, "Output tokens a second", "end")]
    for x, colour, name in ((BARS_LEFT, OURS, "infer_dist"), (BARS_LEFT + 110, THEIRS, "PyTorch baseline")):
        parts += [bar(x, 8, BAR_HEIGHT, colour), text(x + BAR_HEIGHT + 6, 21, name)]
    for index, (work, ours, theirs) in enumerate(pairs):
        y = TOP + index * ROW_HEIGHT
        parts.append(text(BARS_LEFT - 12, y + 22, work, "end"))
        for top, length, colour, label in (
            (y, unit * ours / theirs, OURS, f"{ours:,.0f} ({ours / theirs:.2f}×)"),
            (y + BAR_HEIGHT + 2, unit, THEIRS, f"{theirs:,.0f}"),
        ):
            parts += [bar(BARS_LEFT, top, length, colour), text(BARS_LEFT + length + 6, top + 13, label)]
    height = TOP + len(pairs) * ROW_HEIGHT - 8
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    style = f'font-family="sans-serif" font-size="13" fill="{TEXT}"'
    title = "<title>Output tokens a second of infer_dist and of the PyTorch baseline</title>"
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', title, *parts, "</svg>\n"])
