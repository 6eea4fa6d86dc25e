"""Conversations in Redis, for workers on many machines.

A transaction takes a lock that lapses, since its holder may die. The write checks that the lock is still held, or
that nobody has come since, so a holder that was only slow cannot overwrite what came after it.
"""

import os
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha1
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from llmcontract.storage.base import Held, Store, StoreError

LEASE = 5.0  # seconds; under the default timeout, so that a dead holder is waited out

_TAKE = """
local record = redis.call('GET', KEYS[1])
if redis.call('SET', KEYS[2], ARGV[1], 'NX', 'PX', ARGV[2]) then return {record} end
return false"""
_SAVE = """
local holder = redis.call('GET', KEYS[2])
if holder ~= ARGV[1] and (holder or redis.sha1hex(redis.call('GET', KEYS[1]) or '') ~= ARGV[4]) then return false end
if ARGV[3] == '0' then redis.call('SET', KEYS[1], ARGV[2]) else redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
redis.call('DEL', KEYS[2])
return 1"""
_RELEASE = "if redis.call('GET', KEYS[2]) == ARGV[1] then redis.call('DEL', KEYS[2]) end"


class RedisStore(Store):
    def __init__(self, address: str, prefix: str, options: dict[str, str], expire: float | None, timeout: float):
        self._prefix, self._timeout, self.forgets = prefix, timeout, bool(expire)
        self._expire_ms = max(1, round(expire * 1000)) if expire else 0
        query = "&".join(f"{name}={value}" for name, value in options.items())
        try:
            parts = urlsplit(address)
            database = f"&db={options['db']}" if "db" in options else ""
            self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}?prefix={prefix}{database}"
            # A command whose reply was lost may have run, so the client must not send it again.
            client = redis.Redis.from_url(
                f"{address}?{query}",
                socket_timeout=timeout,
                socket_connect_timeout=timeout,
                retry=Retry(NoBackoff(), 0),
            )
            pool = client.connection_pool
            pool.connection_class(**pool.connection_kwargs)  # finds an unknown option now; does not connect
        except (ValueError, TypeError, redis.RedisError) as error:
            # What a malformed address quotes may be a piece of its password.
            cause = error if isinstance(error, TypeError) else "check its port and options, and escape its password"
            raise StoreError(f"this Redis URL cannot be read: {cause}") from None
        self._take, self._save, self._release = map(client.register_script, (_TAKE, _SAVE, _RELEASE))

    @contextmanager
    def hold(self, conversation: str) -> Iterator[Held]:
        keys = [f"{self._prefix}:{kind}:{{{conversation}}}" for kind in ("conversation", "lock")]
        token, held = os.urandom(12).hex(), False

        def save(new: bytes) -> None:
            nonlocal held
            read = sha1(record or b"", usedforsecurity=False).hexdigest()
            if not self._save(keys, [token, new, self._expire_ms, read]):
                raise StoreError(f"the store {self.name} was held for over {LEASE:g} s, so the write was given up")
            held = False

        try:
            record = self._wait_for(keys, token)
            held = True
            yield record, save
        except (redis.RedisError, OSError) as error:
            raise StoreError(f"the store {self.name} cannot be used: {error}") from None
        finally:
            if held:
                with suppress(redis.RedisError, OSError):  # it lapses anyway
                    self._release(keys, [token])

    def _wait_for(self, keys: list[str], token: str) -> bytes | None:
        deadline = time.monotonic() + self._timeout
        while not (taken := self._take(keys, [token, round(LEASE * 1000)])):
            if time.monotonic() > deadline:
                raise StoreError(f"the store {self.name} cannot be used: the conversation is locked")
            time.sleep(random.uniform(0.0005, 0.005))
        return taken[0] if isinstance(taken[0], bytes) else None
