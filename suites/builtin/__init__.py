"""The suites that come with rlathlon: one YAML file each."""

from pathlib import Path


def builtin_suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}
