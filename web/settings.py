"""The `[web]` table of the configuration."""

from typing import Annotated

from cruxd.state.records.settings import SettingsTable, about


class WebSettings(SettingsTable, frozen=True, kw_only=True):
    listen: Annotated[str, about('HOST:PORT to serve on; "" turns it off.')] = "127.0.0.1:8780"

    def __post_init__(self) -> None:
        self.address()

    def address(self) -> tuple[str, int] | None:
        if not self.listen:
            return None
        host, _, port = self.listen.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16):
            raise ValueError('listen must be HOST:PORT, such as "127.0.0.1:8780"')
        return host.strip("[]"), int(port)
