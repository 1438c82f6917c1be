"""RFC 3161 time stamps: asking an authority for one, and checking one offline."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from asn1crypto import tsp
from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    PKIStatus,
    TimestampRequestBuilder,
    TimeStampResponse,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from cruxd.state.records.errors import OutsideError, UserError
from cruxd.state.records.times import Instant
from cruxd.streams.encoding import as_text
from cruxd.streams.http import Http, excerpt, without_secrets

_MAX_REPLY_BYTES = 2**17
_MAX_ANCHOR_BYTES = 2**22


class BadStamp(ValueError):
    """Its message finishes the sentence "The stamp ..."."""


class OtherMessage(BadStamp):
    pass


async def request_stamp(http: Http, url: str, message: bytes) -> tuple[Instant, bytes]:
    """The authority's time and its whole reply. It is sent only the message's SHA-256."""
    request = TimestampRequestBuilder(message, HashAlgorithm.SHA256).build()
    response = await http.request(
        url,
        data=request.as_bytes(),
        headers={"Content-Type": "application/timestamp-query"},
        max_bytes=_MAX_REPLY_BYTES,
    )
    try:
        stamp = _read(response.body, message)
        if stamp.tst_info.nonce != request.nonce:
            raise BadStamp("answers another request")
        if not stamp.signed_data.certificates:
            raise BadStamp("lacks its signer's certificate, so it could never be checked")
    except BadStamp as error:
        raise OutsideError(f"the stamp from {without_secrets(url)} {error}") from None
    return _time(stamp), response.body


def check_stamp(reply: bytes, message: bytes, anchors: Sequence[x509.Certificate]) -> Instant:
    """Return its time, or raise BadStamp. With no anchors, its signature is not checked."""
    stamp = _read(reply, message)
    if anchors:
        try:
            VerifierBuilder(roots=list(anchors)).build().verify_message(stamp, message)
        except (VerificationError, ValueError) as error:
            raise BadStamp(f"is not signed by a trusted authority ({_cause(error)})") from None
    return _time(stamp)


def read_anchors(path: Path) -> list[x509.Certificate]:
    """One DER certificate, or any number in PEM."""
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_ANCHOR_BYTES + 1)
        if len(content) > _MAX_ANCHOR_BYTES:
            raise UserError(
                f"{path} is over the limit of {_MAX_ANCHOR_BYTES // 2**20} MiB; "
                "give a file with only the authority's certificates"
            )
        if content.startswith((b"\x30\x81", b"\x30\x82")):  # a DER sequence of this size
            return [x509.load_der_x509_certificate(content)]
        return x509.load_pem_x509_certificates(as_text(content).encode())
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}; check the path") from None
    except ValueError:
        raise UserError(
            f"{path} holds no certificate; give the authority's root certificate, in PEM or DER"
        ) from None


def _read(reply: bytes, message: bytes) -> TimeStampResponse:
    try:
        stamp = decode_timestamp_response(_in_order(reply))
        status = stamp.status
        imprint = stamp.tst_info.message_imprint.message if status == PKIStatus.GRANTED else None
    except ValueError:
        shown = f": {excerpt(reply)}" if reply.isascii() and reply.strip() else ""
        raise BadStamp(f"is not an RFC 3161 reply{shown}") from None
    if imprint is None:
        raise BadStamp(f"was refused, with status {status} {' '.join(stamp.status_string)}".strip())
    if imprint != hashlib.sha256(message).digest():
        raise OtherMessage("is for another hash")
    return stamp


def _in_order(reply: bytes) -> bytes:
    """Some authorities send their certificates unsorted, which a strict DER parser refuses.

    The signature does not cover their order.
    """
    try:
        listed = tsp.TimeStampResp.load(reply)["time_stamp_token"]["content"]["certificates"]
        each = [certificate.dump() for certificate in listed]
    except (ValueError, TypeError, LookupError):
        return reply
    return reply.replace(b"".join(each), b"".join(sorted(each)))


def _time(stamp: TimeStampResponse) -> Instant:
    return int(stamp.tst_info.gen_time.timestamp())


def _cause(error: Exception) -> str:
    """OpenSSL's errors come as a dump of its whole stack."""
    text = str(error)
    return text.partition("Verify error:")[2].split('"')[0].strip() or (
        "its signature does not match" if "Error while verifying" in text else text
    )
