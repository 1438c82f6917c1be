"""The errors that cross folder boundaries."""

from typing import Literal


class UserError(Exception):
    """A mistake that the user can mend. The message is one line: the cause, then the cure."""


class OutsideError(Exception):
    """A service, feed or model failed us. It is logged and tried again, and never scored."""

    def __init__(
        self, message: str, *, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def kind(self) -> Literal["passing", "request", "lasting"]:
        """Whether a retry may succeed, only another request may, or nothing will unaided."""
        if isinstance(self, OverBudget | PageRefused) or self.status in (401, 402, 403, 404):
            return "lasting"
        return "request" if self.status in (400, 413, 422) else "passing"  # too long, or filtered


class OverBudget(OutsideError):
    """The call was not made, because the budget cannot cover it."""


class PageRefused(OutsideError):
    """A page is missing, forbidden or unreadable, so trying again soon cannot help."""
