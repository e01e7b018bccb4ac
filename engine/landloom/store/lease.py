"""One writer at a time for a store. A lease never needs removing by hand, however its holder died."""

import errno
import logging
import os
import re
import threading
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from fsspec.implementations.local import LocalFileSystem

from landloom.errors import InputError, LandloomError
from landloom.read.retries import retrying
from landloom.store.folder import RECORD

BEAT_SECONDS = 1.5  # Google Cloud Storage takes one write a second to an object
SILENCE_SECONDS = 8.0  # a holder that is silent for this long has died
BEATS_OF_THE_LIVING = 3  # a slow server may deliver a beat or two after their sender has died


class Lease(Protocol):
    def check(self) -> None:
        """Raise if another job may now be writing. Cheap enough to call for every tile."""

    def release(self) -> None: ...


@contextmanager
def lease(fs: Any, path: str) -> Iterator[Lease]:
    """Be the only writer of the store at `path`. Meanwhile there is a file `_landloom/lease*` in it."""
    folder = f"{path.rstrip('/')}/{RECORD}"
    local = isinstance(fs, LocalFileSystem)
    made = [level for level in (folder, path) if local and not os.path.exists(level)]
    held = (_OsLock.take(folder, path) if local else None) or _Heartbeat(fs, folder, path)
    try:
        yield held
    finally:
        held.release()
        for level in made:
            with suppress(OSError):  # it is not empty
                os.rmdir(level)


def _busy(store: str) -> InputError:
    return InputError(f"Another job is writing {store}. Wait for it to end, or write somewhere else.")


def _lost(store: str) -> LandloomError:
    return LandloomError(f"Stopped writing {store}, since another job took it over or it was deleted.")


class _OsLock:
    """A lock on a file, which the operating system drops when its process ends."""

    def __init__(self, descriptor: int, file: Path, store: str) -> None:
        self.descriptor, self.file, self.store = descriptor, file, store

    @classmethod
    def take(cls, folder: str, store: str) -> "_OsLock | None":
        """The lock, or None where there are none, as on Windows and some cluster file systems."""
        if os.name != "posix":
            return None
        import fcntl

        file = Path(folder, "lease")
        while True:
            file.parent.mkdir(parents=True, exist_ok=True)
            lock = cls(os.open(file, os.O_RDWR | os.O_CREAT, 0o666), file, store)
            try:
                fcntl.flock(lock.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                os.close(lock.descriptor)
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise _busy(store) from None
                file.unlink(missing_ok=True)
                return None
            if lock._in_place():
                return lock
            os.close(lock.descriptor)  # its holder deleted the file on leaving, just after it was opened here

    def check(self) -> None:
        if not self._in_place():
            raise _lost(self.store)

    def release(self) -> None:
        if self._in_place():
            self.file.unlink()
        os.close(self.descriptor)

    def _in_place(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self.descriptor), self.file.stat())
        except FileNotFoundError:
            return False


class _Heartbeat:
    """An object `lease-N` that its holder keeps rewriting. The highest N is the lease.

    A newcomer that sees it stay the same for long enough creates N + 1 with a conditional put, which only one can win.
    No two machines' clocks are compared. The holder writes and then looks for a successor, while the newcomer writes
    and then looks for a late beat, so at least one of the two sees the other.
    """

    def __init__(self, fs: Any, folder: str, store: str) -> None:
        self.fs, self.folder, self.store = fs, folder, store
        self.owner = uuid.uuid4().hex.encode()
        self.lost = False
        self.renewing = threading.Lock()
        self.leaving = threading.Event()
        self._take()
        self.beating = threading.Thread(target=self._beat, name="landloom-lease", daemon=True)
        self.beating.start()

    def check(self) -> None:
        # The wall clock, because the monotonic one stands still while a laptop sleeps.
        if not self.lost and time.time() - self.renewed_at > SILENCE_SECONDS:
            retrying(self._renew)
        if self.lost:
            raise _lost(self.store)

    def release(self) -> None:
        self.leaving.set()
        self.beating.join()
        with suppress(Exception):  # a lease that cannot be removed runs out
            if self._is_mine():  # a dead holder's last beat may have arrived since its lease was removed
                self._remove(number for number in self._numbers() if number <= self.number)

    def _remove(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            with suppress(FileNotFoundError):
                self.fs.rm_file(self._file(number))

    def _take(self) -> None:
        older = self._numbers()
        last_beat = self._await_silence(older[-1]) if older else None
        self.number = older[-1] + 1 if older else 0
        self.renewed_at = time.time()
        try:
            self._create(self._file(self.number))
        except OSError:  # s3fs does not report a failed condition as FileExistsError
            if self.number not in self._numbers():
                raise
            if not self._is_mine():  # it is, if the client retried a put whose answer was lost
                raise _busy(self.store) from None
        revived = bool(older) and self._read(older[-1]) not in (last_beat, None)
        if revived or set(self._numbers()) - set(older) != {self.number}:
            self.fs.rm_file(self._file(self.number))
            raise _busy(self.store)
        self._remove(older)

    def _create(self, file: str) -> None:
        if isinstance(self.fs, LocalFileSystem):  # where fsspec would look first and then write, which two can do
            os.makedirs(self.folder, exist_ok=True)
            with open(file, "xb") as new:
                new.write(self.owner)
        else:
            self.fs.pipe_file(file, self.owner, mode="create")

    def _await_silence(self, number: int) -> bytes | None:
        """The last that a holder wrote before it died, or None if it left meanwhile."""
        logging.getLogger("landloom").warning("Checking that the last job on %s has ended…", self.store)
        last, since, beats = self._read(number), time.monotonic(), 0
        while last is not None and time.monotonic() - since < SILENCE_SECONDS:
            time.sleep(BEAT_SECONDS / 3)
            if (latest := self._read(number)) != last:
                last, since, beats = latest, time.monotonic(), beats + 1
            if last is not None and beats >= BEATS_OF_THE_LIVING:
                raise _busy(self.store)
        return last

    def _beat(self) -> None:
        while not self.lost and not self.leaving.wait(BEAT_SECONDS):
            with suppress(Exception):  # the next beat tries again, and `check` reports a lasting failure
                self._renew()

    def _renew(self) -> None:
        with self.renewing:
            started = time.time()
            if self._is_mine():
                self.fs.pipe_file(self._file(self.number), self.owner + f" {started}".encode())
                if self._numbers()[-1:] == [self.number]:
                    self.renewed_at = started
                    return
            self.lost = True

    def _is_mine(self) -> bool:
        return (self._read(self.number) or b"").startswith(self.owner)

    def _numbers(self) -> list[int]:
        self.fs.invalidate_cache(self.folder)
        try:
            names = self.fs.ls(self.folder, detail=False)
        except FileNotFoundError:
            return []
        finally:
            self.fs.invalidate_cache(self.folder)  # others write here too, and must not meet this listing later
        return sorted(int(match[1]) for name in names if (match := re.search(r"/lease-(\d+)$", name)))

    def _read(self, number: int) -> bytes | None:
        try:
            return self.fs.cat_file(self._file(number))
        except FileNotFoundError:
            return None

    def _file(self, number: int) -> str:
        return f"{self.folder}/lease-{number}"
