"""What the client raises. A run that failed is not among them: it is returned."""

from sinan_core.errors import SinanError


class ClientError(SinanError):
    """A request could not be made or was not answered as asked.

    If it was to start a run, the run may exist: repeating the call with this `idempotency_key` cannot start another.
    """

    def __init__(self, message: str, idempotency_key: str | None = None) -> None:
        super().__init__(message)
        self.idempotency_key = idempotency_key


class ApiError(ClientError):
    """The stack refused a request."""

    def __init__(
        self, status: int, code: str, message: str, request_id: str | None = None, idempotency_key: str | None = None
    ) -> None:
        super().__init__(f"{message} ({status} {code})", idempotency_key)
        self.status, self.code, self.message, self.request_id = status, code, message, request_id


class Unreachable(ClientError):
    """No answer came, after every retry."""
