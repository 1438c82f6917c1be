"""An RFC 3161 time-stamping authority, with a root certificate of its own making."""

import hashlib
import itertools
from collections.abc import Iterable
from datetime import UTC, datetime

from aiohttp import web
from asn1crypto import cms, core, tsp
from asn1crypto import x509 as asn1_x509
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from cruxd.state.records.times import Now

PATH = "/timestamp"

_POLICY = "2.999.1"  # under the arc that is set aside for examples
_SHA256 = {"algorithm": "sha256"}


class _Reply(core.Sequence):  # type: ignore[misc]
    """asn1crypto's own demands a token even in a refusal."""

    _fields = [  # noqa: RUF012
        ("status", tsp.PKIStatusInfo),
        ("time_stamp_token", cms.ContentInfo, {"optional": True}),
    ]


class Authority:
    def __init__(self, now: Now, valid_years: tuple[int, int] = (2000, 2100)) -> None:
        self.down = False  # while set, every request is answered with 503
        self.refusing = False  # while set, every request gets RFC 3161's own rejection
        self._now = now
        self._serials = itertools.count(1)
        root_key, self._key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        self.root_pem = _certificate(root_key, root_key, valid_years).public_bytes(Encoding.PEM)
        signer = _certificate(self._key, root_key, valid_years)
        self._signer = asn1_x509.Certificate.load(signer.public_bytes(Encoding.DER))

    def routes(self) -> Iterable[web.RouteDef]:
        return [web.post(PATH, self._handle)]

    def reply(self, query: bytes) -> bytes:
        if self.refusing:
            return bytes(_Reply({"status": {"status": "rejection"}}).dump())
        request = tsp.TimeStampReq.load(query)
        statement = tsp.TSTInfo(
            {
                "version": "v1",
                "policy": _POLICY,
                "message_imprint": request["message_imprint"],
                "serial_number": next(self._serials),
                "gen_time": datetime.fromtimestamp(self._now(), UTC),
                "nonce": request["nonce"].native,
            }
        ).dump()
        signed = {
            "version": "v3",
            "digest_algorithms": [_SHA256],
            "encap_content_info": {
                "content_type": "tst_info",
                "content": core.ParsableOctetString(statement),
            },
            "certificates": [self._signer] if request["cert_req"].native else None,
            "signer_infos": [self._sign(statement)],
        }
        token = {"content_type": "signed_data", "content": signed}
        return bytes(_Reply({"status": {"status": "granted"}, "time_stamp_token": token}).dump())

    async def _handle(self, request: web.Request) -> web.Response:
        if self.down:
            raise web.HTTPServiceUnavailable
        if request.content_type != "application/timestamp-query":
            raise web.HTTPUnsupportedMediaType
        try:
            reply = self.reply(await request.read())
        except (ValueError, TypeError):
            raise web.HTTPBadRequest from None
        return web.Response(body=reply, content_type="application/timestamp-reply")

    def _sign(self, statement: bytes) -> dict[str, object]:
        signer = self._signer
        attributes = cms.CMSAttributes(
            [
                {"type": "content_type", "values": ["tst_info"]},
                {"type": "message_digest", "values": [hashlib.sha256(statement).digest()]},
                {
                    "type": "signing_certificate_v2",
                    "values": [{"certs": [{"cert_hash": signer.sha256}]}],
                },
            ]
        )
        name = {"issuer": signer.issuer, "serial_number": signer.serial_number}
        return {
            "version": "v1",
            "sid": {"issuer_and_serial_number": name},
            "digest_algorithm": _SHA256,
            "signed_attrs": attributes,
            "signature_algorithm": {"algorithm": "sha256_ecdsa"},
            "signature": self._key.sign(attributes.dump(), ec.ECDSA(hashes.SHA256())),
        }


def _certificate(
    key: ec.EllipticCurvePrivateKey, root_key: ec.EllipticCurvePrivateKey, years: tuple[int, int]
) -> x509.Certificate:
    is_root = key is root_key
    root = x509.Name.from_rfc4514_string("CN=cruxd sandbox root")
    builder = x509.CertificateBuilder(
        issuer_name=root,
        subject_name=root if is_root else x509.Name.from_rfc4514_string("CN=cruxd sandbox stamps"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime(years[0], 1, 1, tzinfo=UTC),
        not_valid_after=datetime(years[1], 1, 1, tzinfo=UTC),
    ).add_extension(x509.BasicConstraints(is_root, None), critical=True)
    # Every authority's root has the same name, so only these tell a verifier which one signed.
    for identifier in (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()),
    ):
        builder = builder.add_extension(identifier, critical=False)
    if not is_root:
        purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.TIME_STAMPING])
        builder = builder.add_extension(purpose, critical=True)
    return builder.sign(root_key, hashes.SHA256())
