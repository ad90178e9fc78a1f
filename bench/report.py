"""Tables and plots."""

from statistics import median
from xml.sax.saxutils import escape

from rows import NAMES, CopiesByName, Finding, Rates, Row

Results = list[tuple[Row, Rates]]

RATIOS_NOTE = "Ratios of the medians:"
COPIES_NOTE = "The bytes that msgr copied outside the kernel, as a share of those that it moved."


def three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def figure(row: Row, rate: float) -> str:
    if row.is_round_trip:
        return f"{three_digits(1e6 / rate)} µs"
    if row.work.size < 64 << 10 and not row.equal_bytes:
        return f"{three_digits(rate / 1e3)} k/s"
    return f"{three_digits(rate * row.work.size / 1e6)} MB/s"


def summary(row: Row, rates: list[float]) -> str:
    if not rates:
        return "failed"
    spread = (max(rates) - min(rates)) / 2 / median(rates)
    return figure(row, median(rates)) + (f" ±{spread:.0%}" if len(rates) > 1 else "")


def markdown(lines: list[list[str]]) -> str:
    widths = [max(len(cell) for cell in column) for column in zip(*lines)]
    lines = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def figures_table(results: Results) -> str:
    columns = [name for name in NAMES if any(name in runs for _, runs in results)]
    return markdown([["Work", *(NAMES[name] for name in columns)]] + [
        [row.title, *(summary(row, runs[name]) if name in runs else "" for name in columns)]
        for row, runs in results])


def ratio(row: Row, runs: Rates, pair: tuple[str, str]) -> str:
    if pair not in row.ratios or not all(runs.get(name) for name in pair):
        return ""
    ours, other = (median(runs[name]) for name in pair)
    return f"{other / ours if row.is_round_trip else ours / other:.2f}"


def ratios_table(results: Results) -> str:
    """Is empty if no pair was measured."""
    pairs = list(dict.fromkeys(pair for row, runs in results for pair in row.ratios
                               if ratio(row, runs, pair)))
    lines = [["Work", *(f"{NAMES[ours]} / {NAMES[other]}" for ours, other in pairs)]] + [
        [row.title, *(ratio(row, runs, pair) for pair in pairs)] for row, runs in results]
    return f"{RATIOS_NOTE}\n\n{markdown(lines)}" if pairs else ""


def copies_table(copies: list[tuple[Row, CopiesByName]]) -> str:
    """Is empty if no row reports them."""
    lines = [["Work", "Program", "Copied by the client", "Copied by the server"]]
    for row, by_name in copies:
        for name, runs in by_name.items():
            if row.equal_bytes and runs:
                moved = sum(run.moved for run in runs)
                lines.append([row.title, NAMES[name],
                              f"{sum(run.by_client for run in runs) / moved:.2%}",
                              f"{sum(run.by_server for run in runs) / moved:.2%}"])
    return f"{COPIES_NOTE}\n\n{markdown(lines)}" if lines[1:] else ""


def findings_table(findings: list[Finding]) -> str:
    return markdown([["Figure", "Measured"]] +
                    [[found.title, three_digits(found.value)] for found in findings])


def plot(results: Results, title: str) -> str:
    """An SVG image with a group of bars for each row, scaled to its largest figure."""
    left, longest, step = 130, 440, 20
    parts = []

    def text(x: float, y: int, words: str, style: str = "") -> None:
        parts.append(f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>')

    text(10, 22, title, 'font-size="15" font-weight="bold"')
    y = 30
    for row, runs in results:
        y += 28
        better = "shorter" if row.is_round_trip else "longer"
        text(10, y, f"{row.title} ({better} is better)", 'font-weight="bold"')
        values = {name: [1 / rate if row.is_round_trip else rate for rate in rates]
                  for name, rates in runs.items() if rates}
        scale = longest / max((max(own) for own in values.values()), default=1)
        for name, own in values.items():
            y += step
            colour = "#1f6fb2" if NAMES[name].startswith("msgr") else "#a6a6a6"
            low, high = left + min(own) * scale, left + max(own) * scale
            text(left - 8, y, NAMES[name], 'text-anchor="end"')
            parts.append(f'<rect x="{left}" y="{y - 12}" width="{median(own) * scale:.1f}" '
                         f'height="15" fill="{colour}"/>')
            parts.append(f'<path d="M{low:.1f} {y - 4.5}H{high:.1f}" stroke="black"/>')
            text(high + 8, y, figure(row, median(runs[name])))
    return (f'<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{y + 16}" '
            'font-family="sans-serif" font-size="13">\n'
            '<rect width="100%" height="100%" fill="white"/>\n' + "\n".join(parts) + "\n</svg>\n")
