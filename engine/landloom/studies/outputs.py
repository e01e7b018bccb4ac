"""A study's output folder. It may hold the user's other files, so a list there says which ones the study made."""

import json
from contextlib import suppress
from pathlib import Path

from landloom.errors import InputError
from landloom.publish.destination import check_folder
from landloom.read.locations import Location, absolute, is_local, is_web
from landloom.store import guards
from landloom.store.folder import RECORD, SCRATCH, Folder

MAP, MODEL, METRICS, REPORT = "map.zarr", "model", "metrics.json", "report.html"
LIST = ".landloom-study.json"
FORMAT = 1


class Outputs:
    """Claims names in a folder, and never touches one that it has not claimed."""

    def __init__(self, location: Location, request: str, overwrite: bool) -> None:
        self.folder, self.request = Folder(absolute(location)), request
        if is_web(self.folder.url):
            raise InputError(f"{location} cannot hold a study's results. Give a folder, or an s3:// URL.")
        check_folder(self.url(MAP))
        try:
            earlier = json.loads(self.folder.get(LIST) or "{}")
        except ValueError:
            raise InputError(f"{self.url(LIST)} is damaged. Choose another folder.") from None
        self.owned: list[str] = earlier.get("made", [])
        self.claimed: set[str] = set()
        if earlier.get("finished") not in (None, request) and not overwrite:
            raise InputError(
                f"{location} holds the results of a study with other inputs or settings. "
                "Choose another folder, or replace them with --overwrite (overwrite=True)."
            )
        for name in (MAP, MODEL, METRICS, REPORT):
            self._refuse_foreign(name)

    def url(self, name: str) -> str:
        return f"{self.folder.url.rstrip('/')}/{name}"

    def claim(self, name: str) -> str:
        """The place of an output that is about to be written."""
        self._refuse_foreign(name)
        if not self.claimed:  # old scores must never stand beside a new map
            self.folder.delete([old for old in (METRICS, REPORT) if old in self.owned])
        self.claimed.add(name)
        self.owned = list(dict.fromkeys([*self.owned, name]))
        self._save(None)
        return self.url(name)

    def put(self, name: str, text: str) -> None:
        self.claim(name)
        self.folder.put({name: text.encode()})

    def finish(self) -> None:
        """Drop a map or model that only an earlier run made, and mark the results as this request's."""
        from landloom.models import mlm, saving

        stale = {MAP, MODEL} & set(self.owned) - self.claimed
        if MODEL in stale:
            self.folder.delete([f"{MODEL}/{name}" for name in (saving.RECORD, saving.ARRAYS, saving.BOOSTER, mlm.ITEM)])
        if MAP in stale:
            guards.clear(Folder(self.url(MAP)))
            self.folder.remove(MAP)
        self.owned = [name for name in self.owned if name not in stale]
        self._save(self.request)

    def _refuse_foreign(self, name: str) -> None:
        files, path = self.folder.resolve()
        if name not in self.owned and files.exists(f"{path}/{name}") and files.find(f"{path}/{name}"):
            raise InputError(f"{self.url(name)} exists, and no study made it. Move it, or choose another folder.")

    def _save(self, finished: str | None) -> None:
        self.folder.put({LIST: json.dumps({"format": FORMAT, "made": self.owned, "finished": finished}).encode()})
        if is_local(self.folder.url):
            for leftover in (self.url(SCRATCH), self.url(RECORD), self.url(MODEL)):
                with suppress(OSError):  # only empty folders go
                    Path(leftover).rmdir()
