"""Keys come from the environment or from systemd's credentials, never from the configuration."""

import os
from pathlib import Path

from cruxd.state.records.errors import UserError


def find_secret(name: str) -> str | None:
    if folder := os.environ.get("CREDENTIALS_DIRECTORY"):
        credential = Path(folder, name)
        try:
            return credential.read_text(errors="replace").strip() or None
        except FileNotFoundError:
            pass
        except OSError as error:
            raise UserError(
                f"cannot read the credential {credential}: {error.strerror}; check its permissions"
            ) from None
    return os.environ.get(name, "").strip() or None


def require_secret(name: str, needed_by: str) -> str:
    if secret := find_secret(name):
        return secret
    raise UserError(
        f"{needed_by} needs a key, and {name} is not set; "
        "set that variable, or a systemd credential of that name"
    )
