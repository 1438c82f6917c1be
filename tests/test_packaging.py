"""An editable install finds every file, so only this notices one that a wheel would leave out."""

from tests.support.source import FILES, ROOT, SETUPTOOLS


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
