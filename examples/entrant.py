"""An outside entrant for cruxd, with the standard library alone. Put your agent in `write_crux`.

ENTRANT_SECRET=... python entrant.py 8790
"""

import hmac
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

SECRET = os.environ.get("ENTRANT_SECRET", "").encode()
MAX_BYTES = 2**20
MAX_AGE_SECONDS = 300


def write_crux(request: dict[str, Any]) -> dict[str, str]:
    """A poor agent: it asks about whichever story leads the brief."""
    story = request["brief"][0]["title"] if request["brief"] else request["market"]["question"]
    last_day = request["window"]["last_day"]
    return {
        "question": f'Will officials announce a decision on this story by {last_day}: "{story}"?',
        "resolution_criteria": "Yes if a news agency reports an official decision; otherwise No.",
        "end_date": last_day,
    }


def is_from_cruxd(timestamp: str, signature: str, body: bytes) -> bool:
    expected = hmac.new(SECRET, f"{timestamp}.".encode() + body, "sha256").hexdigest()
    genuine = hmac.compare_digest(signature.encode(), f"sha256={expected}".encode())
    return genuine and abs(time.time() - int(timestamp)) <= MAX_AGE_SECONDS


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_BYTES:
            return self.reply(413, {"error": "the request is too large, or has no length"})
        body = self.rfile.read(int(length))
        timestamp, signature = (
            self.headers.get(f"Cruxd-{h}", "") for h in ("Timestamp", "Signature")
        )
        if not is_from_cruxd(timestamp, signature, body):
            return self.reply(401, {"error": "the signature is wrong or stale"})
        return self.reply(200, write_crux(json.loads(body)))

    def reply(self, status: int, message: dict[str, str]) -> None:
        body = json.dumps(message).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    if not SECRET:
        sys.exit("Set ENTRANT_SECRET to the secret that you share with the operator.")
    server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8790), Handler)
    print(f"http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
