import pytest

from cruxd.daemon.config.load import find_config, load_config
from cruxd.daemon.config.secrets import find_secret
from cruxd.state.files import open_for_writing
from cruxd.streams.encoding import MAX_BYTES
from tests.support.dam_tape import write_tape
from tests.support.shell import cruxd

MODEL = '[[models]]\nname = "a"\nprovider = "vllm"\nmodel = "m"\n'


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    tape = write_tape(tmp_path_factory.mktemp("load") / "tape")
    cruxd("replay", tape, "--db", db := tape.with_name("x.db"), "--until", "2026-01-02")
    return tape, db


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("[windows]\n\nperday = 3", 3, "the nearest known one is 'windows.per_day'"),
        ("[Windows]\nper_day = 3", 1, "the nearest known one is 'windows'"),
        ("per_day = 3", 1, "put per_day under [windows]"),
        ('[web]\ndatabase = "x"', 2, "above the first [table]"),
        ('[windows]\nper_day = "ten"', 2, 'must be a whole number (at least 0) or "all"'),
        ("[windows]\nmax_price = nan", 2, "must be a number (0 to 1)"),
        ("[windows]\nmin_price = 0.95", 2, "min_price must be below max_price"),
        ("[windows]\nper_day = all", 2, 'put text in "quotes"'),
        ("\ndatabase = \u201cx.db\u201d", 2, "straight quotes"),
        ('database =\u00a0"x.db"', 1, "invisible character U+00A0"),
        ("```toml\n[windows]\n```", 1, "backticks"),
        ('database = "C:\\data\\x.db"', 1, "'single quotes'"),
        ('database = "~no-such-user/x.db"', 1, "not a usable path"),
        ("[windows]\ndays = 9\ndays = 8\n", 3, "give each key once"),
        ('[web]\nlisten = "8780"', 2, "HOST:PORT"),
        ('[polymarket]\nws_url = "https://example.org"', 2, "wss://"),
        ('[models]\nname = "a"', 1, "[[double brackets]]"),
        (MODEL + '[[models]]\nname = "b"\nmodel = "m"', 5, "has no provider"),
        (MODEL + MODEL, 6, "the same name"),
        (MODEL + 'roles = ["judge"]', 5, '"resolver"'),
        (MODEL + 'roles = ["generator", "resolver"]', 5, "allow_generator"),
        (MODEL + 'api_key = "hush"', 5, "'models.api_key_env'"),
        (MODEL + 'api_key_env = "hush_0a1b2c3d4e5f6a7b8c9d0e"', 5, "not the key itself"),
        ('[asknews]\napi_key_env = "hush_0a1b2c3d4e5f6a7b8c9d0e"', 2, "not the key itself"),
    ],
)
def test_a_mistake_is_named_and_the_database_left_as_it_was(played, tmp_path, text, line, said):
    tape, db = played
    before = db.read_bytes()
    (path := tmp_path / "c.toml").write_text(text)
    message = cruxd("replay", tape, "--db", db, "--config", path).mistake()
    assert message.startswith(f"cruxd: {path}, line {line}: ") and said in message
    assert "hush" not in message and db.read_bytes() == before


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot read"),
        (b"#" * (MAX_BYTES + 1), "over the limit"),
        (bytes(range(9)), "line 1: this is not TOML"),
        (b"a = " + b"[" * 5000, "nested too deeply"),
        (b"[windows]\nseed = " + b"9" * 5000, "line 2: this number is too large"),
        (b"[budget]\ncalls = 0x" + b"f" * 5000, "line 2: budget.calls is too large"),
    ],
    ids=["missing", "huge", "binary", "deep", "long number", "long hexadecimal"],
)
def test_a_file_that_is_no_configuration_is_refused(tmp_path, content, said):
    path = tmp_path / "c.toml"
    if content:
        path.write_bytes(content)
    assert said in cruxd("status", "--config", path).mistake()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    (path := tmp_path / "c.toml").write_text(
        "[windows] # café\nper_day = 3\n", encoding, newline=newline
    )
    assert load_config(path).windows.per_day == 3


def test_paths_are_relative_to_the_file(tmp_path):
    text = f'database = "x.db"\n[news]\nembedding_model = "./mini"\n{MODEL}prompt = "p.txt"'
    (path := tmp_path / "c.toml").write_text(text)
    config = load_config(path)
    found = config.database, config.news.embedding_model, config.models[0].prompt
    assert found == tuple(str(tmp_path / name) for name in ("x.db", "mini", "p.txt"))


def test_a_credential_comes_before_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("SOME_KEY", "from the environment")
    assert find_secret("SOME_KEY") == "from the environment"
    (tmp_path / "SOME_KEY").write_text("from systemd\n")
    assert find_secret("SOME_KEY") == "from systemd"


def test_a_bare_command_finds_the_installed_service_unless_the_folder_has_a_run(
    tmp_path, monkeypatch
):
    (etc := tmp_path / "etc").mkdir()
    (etc / "cruxd.toml").write_text('database = "installed.db"')
    with open_for_writing(etc / "installed.db", "replay"):
        pass
    monkeypatch.setenv("CRUXD_CONFIG_DIR", str(etc))
    monkeypatch.chdir(tmp_path)
    for command in ("status", "scoreboard", "costs", "check"):
        assert "REPLAY" in cruxd(command).out
    assert find_config(None, installed=False) is None
    with open_for_writing(tmp_path / "cruxd.db", "demo"):
        assert "SIMULATED" in cruxd("status").out
