"""Prints results as Markdown."""

import pandas as pd


def print_table(header, rows):
    def text(cell):
        return (
            "–"
            if pd.isna(cell)
            else f"{cell:,.{0 if cell >= 100 else 3}{'f' if cell >= 100 else 'g'}}"
            if isinstance(cell, float)
            else str(cell)
        )

    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(text, row)) + " |")
    print(flush=True)
