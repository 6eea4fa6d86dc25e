"""JSON text to values, within limits."""

import json
from typing import Any

import msgspec

from llmcontract.errors import LogError

MAX_RECORD_BYTES = 64 * 2**20
MAX_RECORD_VALUES = 3_000_000  # 64 MB of `[],` would take gigabytes once parsed

_decode = msgspec.json.Decoder().decode


class BadJson(LogError):
    def __init__(self, message: str, lines_in: int = 0) -> None:
        super().__init__(message)
        self.lines_in = lines_in  # how far into the record the fault is


def too_large() -> BadJson:
    return BadJson(f"a record is larger than {MAX_RECORD_BYTES // 2**20} MB, which is the limit")


def decode(data: bytes) -> Any:
    if len(data) > MAX_RECORD_BYTES:
        raise too_large()
    if len(data) > MAX_RECORD_VALUES and sum(map(data.count, (b",", b"[", b"{"))) > MAX_RECORD_VALUES:
        raise BadJson(f"a record holds more than {MAX_RECORD_VALUES:,} values, which is the limit")
    try:
        try:
            return _decode(data)
        except ValueError:
            # msgspec refuses the NaN that Python writes, and JavaScript's lone surrogates. `json` also locates faults.
            return json.loads(data.decode("utf-8-sig"))
    except RecursionError:
        raise BadJson("JSON is nested too deeply") from None
    except UnicodeDecodeError as error:
        raise BadJson("the text is not UTF-8; save the file as UTF-8", data.count(b"\n", 0, error.start)) from None
    except json.JSONDecodeError as error:
        reason = error.msg.removesuffix(" at").removesuffix(" starting")
        raise BadJson(
            f"not valid JSON: {reason[0].lower()}{reason[1:]} at column {error.colno}", error.lineno - 1
        ) from None
    except ValueError:
        raise BadJson("a number has too many digits") from None
