import shutil
import subprocess

import pytest
from aiohttp import web
from asn1crypto import pem, tsp
from asn1crypto.x509 import Certificate
from cryptography.x509 import load_pem_x509_certificates
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder

from cruxd.sandbox.authority import Authority
from cruxd.sandbox.server import serve
from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import parse_time
from cruxd.streams.http import Http
from cruxd.streams.timestamps import BadStamp, check_stamp, read_anchors, request_stamp

NOW = parse_time("2015-06-01")
AUTHORITY = Authority(lambda: NOW, valid_years=(2010, 2020))
ANCHORS = load_pem_x509_certificates(AUTHORITY.root_pem)

OPENSSL_SETTINGS = """
[tsa]
default_tsa = own
[own]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
certs = root.pem
default_policy = 2.999.2
digests = sha256
[req]
distinguished_name = own
"""


def query(message=b"head", **options):
    return TimestampRequestBuilder(message, HashAlgorithm.SHA256, **options).build().as_bytes()


async def ask(reply_to):
    class Service:
        def routes(self):
            async def handle(request):
                return web.Response(body=reply_to(await request.read()))

            return [web.post("/", handle)]

    async with serve(Service()) as url, Http(lambda: NOW) as http:
        return await request_stamp(http, url, b"head")


async def test_a_stamp_outlives_its_certificate():
    time, reply = await ask(AUTHORITY.reply)
    assert time == check_stamp(reply, b"head", ANCHORS) == NOW


def test_a_stamp_made_after_its_certificate_expired_is_not_trusted():
    lapsed = Authority(lambda: NOW, valid_years=(2010, 2012))
    with pytest.raises(BadStamp, match="certificate has expired"):
        check_stamp(lapsed.reply(query()), b"head", load_pem_x509_certificates(lapsed.root_pem))


def test_a_backdated_stamp_is_caught_only_with_an_anchor():
    forged = AUTHORITY.reply(query()).replace(b"20150601", b"20140601")
    assert check_stamp(forged, b"head", []) == parse_time("2014-06-01")
    with pytest.raises(BadStamp, match="its signature does not match"):
        check_stamp(forged, b"head", ANCHORS)


def without_certificate(asked):
    request = tsp.TimeStampReq.load(asked)
    request["cert_req"] = False
    return AUTHORITY.reply(request.dump())


@pytest.mark.parametrize(
    ("reply_to", "words"),
    [
        (lambda _: b"<html>Please log in</html>", "not an RFC 3161 reply: <html>Please log in"),
        (lambda _: b"", "not an RFC 3161 reply"),
        (lambda _: bytes(2**18), "more than the limit"),
        (lambda _: AUTHORITY.reply(query(b"other")), "is for another hash"),
        (lambda _: AUTHORITY.reply(query()), "answers another request"),
        (without_certificate, "lacks its signer's certificate"),
    ],
)
async def test_a_useless_reply_is_a_failure(reply_to, words):
    with pytest.raises(OutsideError, match=words):
        await ask(reply_to)


def test_certificates_may_come_in_any_order():
    parsed = tsp.TimeStampResp.load(AUTHORITY.reply(query()))
    signed = parsed["time_stamp_token"]["content"]
    both = [signed["certificates"][0].chosen, Certificate.load(pem.unarmor(AUTHORITY.root_pem)[2])]
    signed["certificates"] = both
    in_order = parsed.dump(force=True)
    first, second = sorted(certificate.dump() for certificate in both)
    unsorted = in_order.replace(first + second, second + first)
    assert unsorted != in_order and check_stamp(unsorted, b"head", ANCHORS) == NOW


def test_anchors_are_read_however_they_were_saved(tmp_path):
    text = "The root\r\n" + AUTHORITY.root_pem.decode().replace("\n", "\r\n")
    for saved in (
        pem.unarmor(AUTHORITY.root_pem)[2],
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        (tmp_path / "root").write_bytes(saved)
        assert read_anchors(tmp_path / "root") == ANCHORS


def test_a_file_of_anchors_is_read_whole_or_refused(tmp_path):
    (tmp_path / "roots").write_bytes(AUTHORITY.root_pem + b"\n" * 2**22 + AUTHORITY.root_pem)
    with pytest.raises(UserError, match="over the limit of 4 MiB"):
        read_anchors(tmp_path / "roots")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_openssl_as_the_authority(tmp_path):
    def openssl(command, given=None):
        arguments = ["openssl", *command.split(), "-config", "own.cnf"]
        return subprocess.run(arguments, cwd=tmp_path, input=given, capture_output=True, check=True)

    (tmp_path / "own.cnf").write_text(OPENSSL_SETTINGS)
    new = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    openssl(f"{new} -subj /CN=r -keyout root.key -out root.pem -addext basicConstraints=CA:true")
    openssl(
        f"{new} -subj /CN=s -keyout signer.key -out signer.pem -CA root.pem -CAkey root.key "
        "-addext extendedKeyUsage=critical,timeStamping"
    )
    time, reply = await ask(lambda asked: openssl("ts -reply -queryfile /dev/stdin", asked).stdout)
    assert check_stamp(reply, b"head", read_anchors(tmp_path / "root.pem")) == time
    with pytest.raises(BadStamp, match="not signed by a trusted authority"):
        check_stamp(reply, b"head", ANCHORS)
