"""Real brokers on loopback, which a test may stop, kill and start again on the same port."""

import asyncio
import getpass
import os
import shutil
import socket
import subprocess
import time

import pytest

_START_SECONDS = 60


class Broker:
    """Its port and its folder outlive its process. `extra` is added to its configuration."""

    program = scheme = ""

    def __init__(self, folder, extra=""):
        self.folder = folder
        self.extra = extra
        self.port = free_port()
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self.log = folder / "broker.log"
        self._process = None
        folder.mkdir(parents=True, exist_ok=True)

    @classmethod
    def path(cls):
        """Debian installs both in /usr/sbin, which is not on every user's path."""
        return shutil.which(cls.program, path=f"{os.environ.get('PATH', '')}{os.pathsep}/usr/sbin")

    def configuration(self):
        raise NotImplementedError

    async def start(self):
        file = self.folder / "broker.conf"
        file.write_text(f"{self.configuration()}\n{self.extra}\n")
        await asyncio.to_thread(self._launch, file)

    async def stop(self, *, kill=False):
        if process := self._process:
            self._process = None
            (process.kill if kill else process.terminate)()
            await asyncio.to_thread(process.wait)

    async def restart(self, *, kill=False):
        await self.stop(kill=kill)
        await self.start()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop(kill=True)

    def _launch(self, file):
        with self.log.open("wb") as log:
            self._process = subprocess.Popen([self.path(), "-c", file], stdout=log, stderr=log)
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.02)
        self._process.kill()
        raise RuntimeError(f"{self.program} did not start: {self.log.read_text()}")


class Nats(Broker):
    program, scheme = "nats-server", "nats"

    def configuration(self):
        return f'listen: "127.0.0.1:{self.port}"\njetstream {{ store_dir: "{self.folder}/store" }}'


class Mosquitto(Broker):
    """Anyone may connect, unless `extra` names a password_file."""

    program, scheme = "mosquitto", "mqtt"

    def configuration(self):
        return (
            f"user {getpass.getuser()}\n"  # or root would become a user who cannot write the folder
            f"persistence true\npersistence_location {self.folder}/\n"
            f"listener {self.port} 127.0.0.1\n"
            f"allow_anonymous {'false' if 'password_file' in self.extra else 'true'}"
        )


def free_port():
    """Below the range of outgoing connections, so that none takes it while its broker is down."""
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port


def require(kind):
    if not kind.path():
        pytest.skip(f"{kind.program} is not installed; on Debian, apt-get install {kind.program}")


@pytest.fixture
async def nats(tmp_path):
    require(Nats)
    async with Nats(tmp_path / "nats") as broker:
        yield broker


@pytest.fixture
async def mosquitto(tmp_path):
    require(Mosquitto)
    async with Mosquitto(tmp_path / "mosquitto") as broker:
        yield broker
