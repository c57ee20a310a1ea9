"""The studies that come with rlathlon."""

from pathlib import Path


def builtin_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
