"""Planetary Computer's tokens, fetched and renewed in the process that reads."""

import asyncio
import os
import threading
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from landloom.read.retries import retrying

TOKEN_URL = "https://planetarycomputer.microsoft.com/api/sas/v1/token"
_BLOB_HOST = ".blob.core.windows.net"
_PUBLIC_ACCOUNT = "ai4edatasetspublicassets"


class _Token(NamedTuple):
    text: str
    renew_at: float


_tokens: dict[str, _Token] = {}
_lock = threading.Lock()


def token_service(href: str) -> str | None:
    """The service that signs an href of a Planetary Computer item, or None for a mirror's file, which needs none."""
    url = urlsplit(href)
    service = os.environ.get("PC_SDK_SAS_URL", TOKEN_URL)  # the variable that the provider's own library reads
    theirs = (url.hostname or "").endswith(_BLOB_HOST) and not url.netloc.startswith(f"{_PUBLIC_ACCOUNT}.")
    private = service != TOKEN_URL and url.hostname == urlsplit(service).hostname  # a deployment of one's own
    return service if url.scheme in ("http", "https") and (theirs or private) else None


def sign(href: str, service: str, *, rejected: str | None = None) -> str:
    """`href` with a current token in place of any that it had. `rejected` is a signed URL that was just refused."""
    url = urlsplit(href)
    account, container = (url.hostname or "").split(".")[0], url.path.split("/")[1]
    token = _token(service, account, container, rejected and urlsplit(rejected).query)
    return url._replace(query=token).geturl() if token else href


@dataclass(frozen=True)
class Signer:
    """An aiohttp middleware that signs every request, for stores that other libraries read."""

    service: str

    async def __call__(self, request: Any, handler: Any) -> Any:
        from yarl import URL

        if token_service(str(request.url)):  # not after a redirect to somebody else
            request.url = URL(await asyncio.to_thread(sign, str(request.url), self.service), encoded=True)
        return await handler(request)


def _token(service: str, account: str, container: str, rejected: str | None = None) -> str:
    address = f"{service}/{account}/{container}"
    with _lock:
        held = _tokens.get(address)
        if held is None or held.text == rejected or time.time() >= held.renew_at:
            held = _tokens[address] = retrying(lambda: _request(address))
        return held.text


def _request(address: str) -> _Token:
    import requests

    key = os.environ.get("PC_SDK_SUBSCRIPTION_KEY")
    response = requests.get(address, headers={"Ocp-Apim-Subscription-Key": key} if key else {}, timeout=30)
    if response.status_code in (400, 403, 404):  # somebody's own copy on Azure, which is read as it is
        return _Token("", time.time() + 600)
    response.raise_for_status()
    answer = response.json()
    expiry = datetime.fromisoformat(answer["msft:expiry"]).timestamp()
    return _Token(answer["token"], expiry - min(60.0, (expiry - time.time()) / 4))
