"""The errors that a caller can expect."""


class KubeguidesError(Exception):
    """Something could not be done. The message names the cause and the next step."""


class ApiError(KubeguidesError):
    """A Kubernetes API server refused a request; `status` is the HTTP status it gave."""

    def __init__(self, message: str, *, status: int) -> None:
        super().__init__(message)
        self.status = status
