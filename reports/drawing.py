"""What all figures share: colours, literal text, and writing files."""

import io
import warnings
from dataclasses import dataclass
from typing import Final, Literal

import matplotlib
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for the colour-blind. Further series repeat them with other dashes.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES: Final = ("-", "--", "-.")
MOST_SERIES = len(COLOURS) * len(_DASHES)


@dataclass(frozen=True)
class Style:
    colour: str
    dashes: Literal["-", "--", "-."]

    @classmethod
    def number(cls, index: int) -> "Style":
        return cls(COLOURS[index % len(COLOURS)], _DASHES[index // len(COLOURS) % len(_DASHES)])


def literal(text: object, longest: int = 60) -> str:
    """Matplotlib would read dollars as mathematics."""
    text = str(text)
    short = text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"
    return short.replace("$", r"\$")


def rendered(figure: Figure, kind: str, dpi: int = 120) -> bytes:
    """`kind` is png or pdf. Fonts go in as TrueType, because publishers refuse Type 3."""
    options = {"metadata": {"CreationDate": None}} if kind == "pdf" else {"pil_kwargs": {"compress_level": 3}}
    # The warnings are of letters that the font lacks.
    with warnings.catch_warnings(action="ignore"), matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content := io.BytesIO(), format=kind, dpi=dpi, **options)
    return content.getvalue()
