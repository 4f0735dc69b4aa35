"""Plain tables for the terminal."""

from collections.abc import Collection, Iterable, Sequence

from streamdiar.cli.terminal import clock, printable


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[str | float]], percentages: Collection[str] = ()
) -> None:
    """Text stands to the left and figures to the right. `seconds` are shown as on a clock."""
    from rich.cells import cell_len

    def shown(column: str, cell: str | float) -> str:
        if isinstance(cell, str):
            return printable(cell)
        if column in percentages:
            return f"{cell:.1%}"
        return clock(cell) if column == "seconds" else str(cell)

    rows = list(rows)
    figures = [not isinstance(cell, str) for cell in (rows or [columns])[0]]
    lines = [["time" if name == "seconds" else name.replace("_", " ") for name in columns]]
    lines += ([*map(shown, columns, row)] for row in rows)
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded = []
        for text, width, figure in zip(line, widths, figures, strict=True):
            padding = " " * (width - cell_len(text))
            padded.append(padding + text if figure else text + padding)
        print("  ".join(padded).rstrip())
