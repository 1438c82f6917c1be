"""The server configuration that we recommend, as it is shipped but for its addresses and paths."""

import asyncio
import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cruxd.cli.doctor import cluster as cluster_checks
from cruxd.cli.doctor.checks import Setup
from cruxd.daemon.cluster import messages
from cruxd.state.records.errors import OutsideError
from cruxd.streams.nats import connection as connecting
from tests.support import tapes
from tests.support.brokers import Nats, require
from tests.support.cluster_runs import running
from tests.support.waiting import until

SHIPPED = Path(__file__).parents[3] / "systemd" / "nats.conf"


class LockedNats(Nats):
    def configuration(self):
        text = SHIPPED.read_text().replace("0.0.0.0:4222", f"127.0.0.1:{self.port}")
        return text.replace("/var/lib/nats", "/etc/nats").replace("/etc/nats", str(self.folder))

    def login(self, user, **changes):
        return {
            "url": f"tls://127.0.0.1:{self.port}",
            "ca_file": str(self.folder / "server.pem"),
            "user": user,
            "password_env": f"{user.upper()}_PASSWORD",
            "collectors": True,
            "patience_seconds": 3600,
        } | changes


@pytest.fixture
async def nats(tmp_path, monkeypatch):
    require(Nats)
    for user in ("DAEMON", "WORKER", "COLLECTOR"):
        monkeypatch.setenv(f"{user}_PASSWORD", f"secret-of-the-{user}")
    broker = LockedNats(tmp_path / "nats")
    _certify(broker.folder)
    async with broker:
        yield broker


def _certify(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (folder / "server.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "server.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )


async def doctor(cluster, **login):
    (check,) = cluster_checks.checks(Setup(cluster.config(nats=login), None, cluster.clock))
    return await check.run()


async def test_each_user_can_do_its_work_and_the_doctor_hears_them(cluster, nats, monkeypatch):
    monkeypatch.setattr(cluster_checks, "_LISTEN_SECONDS", 1)
    async with cluster.daemon(nats=nats.login("daemon")) as daemon:
        with pytest.raises(OutsideError, match="no worker serves echo"):
            await doctor(cluster, **nats.login("daemon"))
        async with cluster.worker(nats=nats.login("worker")):
            assert (await cluster.say(daemon, "x" * 300_000)).text == "Reply 1."
            with pytest.raises(OutsideError, match="some share has no collector"):
                await doctor(cluster, **nats.login("daemon"))
            async with cluster.collector(nats=nats.login("collector")) as collector:
                await collector.finish()
                await until(lambda: tapes.view(cluster.db, "news"))
                async with running(_keep_checking_in(collector)):
                    assert (
                        await doctor(cluster, **nats.login("daemon")) == "1 worker and 1 collector"
                    )
    assert "Violation" not in nats.log.read_text()


async def _keep_checking_in(collector):
    while True:
        await collector.check_in()
        await asyncio.sleep(0.05)


@pytest.mark.parametrize(
    ("user", "attempt"),
    [
        ("worker", lambda c: c.put(messages.COLLECTED_SUBJECT, messages.COLLECTED, "id", b"")),
        ("worker", lambda c: c.put("cruxd.jobs.any", messages.JOBS, "id", b"")),
        ("worker", lambda c: c.purge(messages.REPLIES)),
        ("collector", lambda c: c.put(messages.REPLIES_SUBJECT, messages.REPLIES, "id", b"")),
        ("collector", lambda c: c.ask(messages.CLAIM, b"")),
    ],
)
async def test_a_user_is_refused_another_kinds_work(cluster, nats, monkeypatch, user, attempt):
    async with cluster.connection(nats=nats.login(user)) as connection:
        monkeypatch.setattr(connecting, "_REQUEST_SECONDS", 0.5)
        with pytest.raises(OutsideError, match="permissions violation"):
            await attempt(connection)


@pytest.mark.parametrize(
    ("slip", "cure"),
    [
        ({"password_env": "WORKER_PASSWORD"}, "refused the login; check nats.user"),
        ({"ca_file": ""}, "not trusted .* check nats.ca_file"),
    ],
)
async def test_a_slip_in_the_login_is_named(cluster, nats, slip, cure):
    with pytest.raises(OutsideError, match=cure) as failure:
        await doctor(cluster, **nats.login("daemon", **slip))
    assert "secret" not in str(failure.value)


async def test_a_server_without_tls_or_jetstream_is_named(cluster, nats, tmp_path):
    class Bare(Nats):
        def configuration(self):
            return f'listen: "127.0.0.1:{self.port}"'

    async with Bare(tmp_path / "bare") as bare:
        with pytest.raises(OutsideError, match="does not offer TLS"):
            await doctor(cluster, **nats.login("daemon", url=bare.url.replace("nats", "tls")))
        with pytest.raises(OutsideError, match="has no JetStream"):
            await doctor(cluster, url=bare.url)
    with pytest.raises(OutsideError, match="cannot be reached"):
        await doctor(cluster, url=bare.url)
