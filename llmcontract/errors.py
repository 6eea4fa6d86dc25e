"""The errors that we raise on purpose. Anything else that escapes is a bug."""

from typing import Any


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


class SettingError(Error):
    """A value given for a contract's constant has an unknown name or the wrong type."""


class ProtocolViolationError(Error):
    """For callers that turn a monitor's `result` into an exception."""

    def __init__(self, result: Any, phase: str = "a step") -> None:
        super().__init__(result, phase)
        self.result, self.phase = result, phase

    def __str__(self) -> str:
        return f"Protocol violation during {self.phase}: {getattr(self.result, 'reason', self.result)}"


class Refused(ProtocolViolationError):
    """A function under `@guard.tool` was not run. The message is the verdict's feedback."""

    @property
    def verdict(self) -> Any:
        return self.result

    def __str__(self) -> str:
        return str(self.result.feedback)
