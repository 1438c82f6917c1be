"""An editable install finds every file, so only this notices one that a wheel would leave out."""

import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
FILES = {
    path
    for folder in SETUPTOOLS["package-dir"].values()
    for path in (ROOT / folder).rglob("[!.]*")
    if path.is_file() and "__pycache__" not in path.parts
}


def test_every_package_is_listed():
    folders = {path.parent for path in FILES if path.suffix == ".py"}
    folders |= {path.parent for path in ROOT.glob("*/__init__.py")}
    names = {".".join(("cruxd", *folder.relative_to(ROOT).parts)) for folder in folders}
    assert names == set(SETUPTOOLS["packages"])


def test_every_data_file_is_listed():
    listed = {
        path
        for package, patterns in SETUPTOOLS["package-data"].items()
        for pattern in patterns
        for path in ROOT.joinpath(*package.split(".")[1:]).glob(pattern)
    }
    assert {path for path in FILES if path.suffix != ".py"} - listed == set()
