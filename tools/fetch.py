"""Downloads files of a model from the Hugging Face Hub, or from the mirror in $HF_ENDPOINT.

A file gets its name only once it is complete, has its format, and matches any checksum that the Hub
gives. Until then it is NAME.partial, from which a later attempt resumes.
"""

import argparse
import fcntl
import hashlib
import json
import os
import re
import sys
import time
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from typing import Any, BinaryIO
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import BaseHandler, Request, build_opener

ENDPOINT = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
TOKEN = os.environ.get("HF_TOKEN", "").strip()
TIMEOUT = float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT") or 30)
ATTEMPTS = 3  # In a row, that get no further than an earlier one.
BLOCK = 1 << 20


class Refused(Exception):
    """Trying again would not help."""


class Hub(BaseHandler):
    """Sends the token to the endpoint alone, and notes the checksum, which a redirect may state."""

    checksum = ""

    def http_request(self, request: Request) -> Request:
        if TOKEN and urlsplit(request.full_url)[:2] == urlsplit(ENDPOINT)[:2]:
            request.add_unredirected_header("Authorization", f"Bearer {TOKEN}")
        return request

    def http_response(self, _: Request, reply: HTTPResponse) -> HTTPResponse:
        # Only the Hub's own ETag is a checksum. A file server's may merely look like one.
        etag = reply.headers["ETag"] if "X-Repo-Commit" in reply.headers else None
        stated = reply.headers["X-Linked-Etag"] or (reply.status < 300 and etag) or ""
        self.checksum = self.checksum or stated.removeprefix("W/").strip('"')
        return reply

    https_request = http_request
    https_response = http_response


def has_checksum(path: Path, checksum: str) -> bool:
    """The Hub gives SHA-256 for a large file, and git's hash for a small one."""
    if re.fullmatch("[0-9a-f]{64}", checksum):
        digest = hashlib.sha256()
    elif re.fullmatch("[0-9a-f]{40}", checksum):
        digest = hashlib.sha1(b"blob %d\0" % path.stat().st_size)
    else:
        return True
    with path.open("rb") as file:
        while block := file.read(BLOCK):
            digest.update(block)
    return digest.hexdigest() == checksum


def has_format(path: Path, suffix: str) -> bool:
    """Tells a file from a login page, an error in JSON, a Git LFS pointer or a part of itself."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            if suffix == ".safetensors":
                length = min(int.from_bytes(file.read(8), "little"), size)
                tensors: dict[str, Any] = json.loads(file.read(length))
                ends = [v["data_offsets"][1] for k, v in tensors.items() if k != "__metadata__"]
                return bool(size == 8 + length + max(ends, default=0))
            if suffix == ".json":
                return not json.load(file).keys() <= {"error", "message", "detail", "status"}
            return not re.match(
                rb'\s*(\Z|<[!?a-zA-Z]\w+[ >]|\{\s*"|version http)', file.read(BLOCK)
            )
    except (ValueError, LookupError, TypeError, AttributeError):
        return False


def copy(reply: HTTPResponse, file: BinaryIO) -> None:
    total = reply.length and file.tell() + reply.length
    shows_progress = total and total > BLOCK and sys.stderr.isatty()
    while block := reply.read1(BLOCK):
        file.write(block)
        if shows_progress:
            print(
                f"{file.tell() / 1e6:.0f} of {(total or 0) / 1e6:.0f} MB", end="\r", file=sys.stderr
            )
    if reply.length:
        raise ConnectionError("the connection closed before the end of the file")


def attempt(url: str, path: Path, partial: Path, version: Path) -> None:
    """`version` holds the ETag or date of what `partial` is a part of."""
    start = partial.stat().st_size if partial.exists() and version.exists() else 0
    request, hub = Request(url), Hub()
    if start:
        request.add_header("Range", f"bytes={start}-")
    with build_opener(hub).open(request, timeout=TIMEOUT) as reply:
        now = hub.checksum or reply.headers["ETag"] or reply.headers["Last-Modified"] or ""
        resumes = reply.status == 206
        continues = reply.headers.get("Content-Range", "").startswith(f"bytes {start}-")
        if resumes and not (start and continues and now == version.read_text()):
            partial.unlink(missing_ok=True)
            raise ConnectionError("the file changed on the server")
        with partial.open("ab" if resumes else "wb") as file:
            version.write_text(now)
            copy(reply, file)
    if not (has_format(partial, path.suffix) and has_checksum(partial, hub.checksum)):
        partial.unlink()
        version.unlink()
        fault = ConnectionError if resumes else Refused
        raise fault("the reply is not the file; a proxy or a login page may be in the way")
    partial.replace(path)
    version.unlink()


def download(url: str, path: Path) -> None:
    partial, version = Path(f"{path}.partial"), Path(f"{path}.partial.version")
    furthest = failures = 0
    while True:
        try:
            return attempt(url, path, partial, version)
        except (OSError, HTTPException) as error:
            status = error.code if isinstance(error, HTTPError) else None
            if status == 416:  # The partial file is as long as the whole, or longer.
                partial.unlink(missing_ok=True)
            elif status in (401, 403):
                raise Refused(f"{error}; {'check' if TOKEN else 'set'} HF_TOKEN") from error
            elif status and status < 500 and status not in (408, 429):
                raise Refused(error) from error
            size = partial.stat().st_size if partial.exists() else 0
            failures = 0 if size > furthest else failures + 1
            furthest = max(furthest, size)
            if failures == ATTEMPTS:
                raise Refused(error) from error
            print(f"fetch: {error}; trying again", file=sys.stderr)
            time.sleep(failures * min(TIMEOUT, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("model")
    parser.add_argument("files", nargs="+")
    options = parser.parse_args()
    if not re.fullmatch("[!-~]*", TOKEN):
        sys.exit("fetch: expected one word of ASCII in HF_TOKEN")
    options.folder.mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(options.folder, os.O_RDONLY), fcntl.LOCK_EX)  # Runs at once take turns.
    for name in options.files:
        path, url = options.folder / name, f"{ENDPOINT}/{options.model}/resolve/main/{name}"
        if path.exists() and has_format(path, path.suffix):
            continue
        print(f"fetch: {name} of {options.model}, into {options.folder}", file=sys.stderr)
        try:
            download(url, path)
        except (Refused, ValueError) as error:
            sys.exit(f"fetch: cannot get {url}: {error}")


if __name__ == "__main__":
    main()
