"""The files that are installed."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
FILES = {
    path
    for folder in SETUPTOOLS["package-dir"].values()
    for path in (ROOT / folder).rglob("[!.]*")
    if path.is_file() and "__pycache__" not in path.parts
}
