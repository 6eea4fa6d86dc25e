"""The errors that we raise on purpose. Anything else that escapes is a bug."""


class Error(Exception):
    """Bad input or bad usage. The message is fit to show to a person as it is."""


class SnapshotError(Error):
    """A snapshot is malformed, too new, or was taken under other rules (named in `changed`)."""

    def __init__(self, message: str, changed: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.changed = changed


class ApprovalError(Error):
    """An approval id that this conversation is not waiting on."""


class LogError(Error):
    """A log or message that cannot be read."""
