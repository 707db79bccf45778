"""tools/fetch.py against small servers on loopback."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from collections.abc import Callable
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FETCH = Path(__file__).resolve().parents[2] / "tools/fetch.py"
NAME = "model.safetensors"


def weights(fill: bytes) -> bytes:
    header = json.dumps({"w": {"dtype": "U8", "shape": [900], "data_offsets": [0, 900]}}).encode()
    return len(header).to_bytes(8, "little") + header + fill * 900


WEIGHTS = weights(b"a")


class Exchange(BaseHTTPRequestHandler):
    def reply(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def send_file(self, data: bytes, most: int | None = None) -> None:
        """Honours a range, and hangs up after `most` bytes."""
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        headers = {"ETag": f'"{data[-1]}"', "Content-Length": str(len(data) - start)}
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        self.reply(206 if start else 200, headers, data[start:][:most])

    def log_message(self, format: str, *args: object) -> None:
        pass


Answer = Callable[[Exchange], object]


class Fetch(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.requests: list[Message] = []

    def serve(self, *answers: Answer) -> str:
        """Gives the answers in turn, and the last one from then on. Returns the address."""
        waiting, requests = list(answers), self.requests

        class Handler(Exchange):
            def do_GET(self) -> None:
                requests.append(self.headers)
                (waiting.pop(0) if len(waiting) > 1 else waiting[0])(self)

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def fetch(self, endpoint: str, name: str = NAME, **variables: str) -> str:
        """The complaint, which is empty after a success."""
        own = {"HF_ENDPOINT": endpoint, "HF_TOKEN": "", "HF_HUB_DOWNLOAD_TIMEOUT": "60"}
        done = subprocess.run(
            [sys.executable, FETCH, self.folder, "owner/model", name],
            env=os.environ | own | {"no_proxy": "127.0.0.1"} | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertNotIn("Traceback", done.stderr)
        return done.stderr if done.returncode else ""

    def files(self) -> dict[str, bytes]:
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}

    def sent(self, header: str) -> list[str | None]:
        return [request[header] for request in self.requests]

    def test_a_file_is_fetched_once(self) -> None:
        hub = self.serve(lambda x: x.send_file(WEIGHTS))
        self.assertEqual(self.fetch(hub) + self.fetch(hub), "")
        self.assertEqual(self.files(), {NAME: WEIGHTS})
        self.assertEqual(self.sent("Authorization"), [None])

    def test_a_broken_download_resumes_for_as_long_as_it_advances(self) -> None:
        self.assertEqual(self.fetch(self.serve(lambda x: x.send_file(WEIGHTS, 200))), "")
        self.assertEqual(self.files(), {NAME: WEIGHTS})
        self.assertEqual(self.sent("Range"), [None, *(f"bytes={n}00-" for n in (2, 4, 6, 8))])

    def test_a_later_run_resumes(self) -> None:
        broken = self.serve(lambda x: x.send_file(WEIGHTS, 300), lambda x: x.reply(404, {}))
        self.assertIn("404", self.fetch(broken))
        self.assertNotIn(NAME, self.files())
        self.assertEqual(self.fetch(self.serve(lambda x: x.send_file(WEIGHTS))), "")
        self.assertEqual(self.files(), {NAME: WEIGHTS})
        self.assertEqual(self.sent("Range")[-1], "bytes=300-")

    def test_it_starts_again_where_it_cannot_resume(self) -> None:
        newer = weights(b"b")
        cases: dict[str, Answer] = {
            "the file changed": lambda x: x.send_file(newer),
            "the range is ignored": lambda x: x.reply(200, {}, newer),
            "the range is refused": lambda x: x.reply(416, {}),
        }
        for case, answer in cases.items():
            with self.subTest(case):
                hub = self.serve(
                    lambda x: x.send_file(WEIGHTS, 300), answer, lambda x: x.send_file(newer)
                )
                self.assertEqual(self.fetch(hub), "")
                self.assertEqual(self.files(), {NAME: newer})
                (self.folder / NAME).unlink()

    def test_a_silent_server_times_out(self) -> None:
        hub = self.serve(lambda x: x.rfile.read())  # Waits for the client to hang up.
        self.assertIn("timed out", self.fetch(hub, HF_HUB_DOWNLOAD_TIMEOUT="0.1"))
        self.assertEqual(self.files(), {})

    def test_the_token_goes_to_the_endpoint_alone(self) -> None:
        store = self.serve(lambda x: x.send_file(WEIGHTS))
        hub = self.serve(
            lambda x: x.reply(307, {"Location": "/moved"}),
            lambda x: x.reply(302, {"Location": store}),
        )
        self.assertEqual(self.fetch(hub, HF_TOKEN="made-up\n"), "")
        self.assertEqual(self.sent("Authorization"), ["Bearer made-up", "Bearer made-up", None])

    def test_a_gated_model_asks_for_a_token(self) -> None:
        self.assertIn("set HF_TOKEN", self.fetch(self.serve(lambda x: x.reply(401, {}))))

    def test_a_reply_that_is_not_the_file_is_not_kept(self) -> None:
        page, pointer = b"<!DOCTYPE html>\nLog in", b"version https://git-lfs.github.com/spec/v1\n"
        replies = [(NAME, page), (NAME, WEIGHTS[:-1]), ("merges.txt", page), ("merges.txt", b"")]
        replies += [("merges.txt", pointer), ("config.json", b'{"error": "busy"}')]
        for name, body in replies:
            with self.subTest(name=name, body=body[:20]):
                hub = self.serve(lambda x: x.reply(200, {}, body))
                self.assertIn("not the file", self.fetch(hub, name))
                self.assertEqual(self.files(), {})

    def test_a_large_file_must_have_the_checksum_in_the_redirect(self) -> None:
        store = self.serve(lambda x: x.send_file(weights(b"b")), lambda x: x.send_file(WEIGHTS))
        checksum = f'"{hashlib.sha256(WEIGHTS).hexdigest()}"'
        hub = self.serve(lambda x: x.reply(302, {"Location": store, "X-Linked-Etag": checksum}))
        self.assertIn("not the file", self.fetch(hub))
        self.assertEqual(self.fetch(hub), "")
        self.assertEqual(self.files(), {NAME: WEIGHTS})

    def test_a_small_file_must_have_its_git_hash(self) -> None:
        headers = {"X-Repo-Commit": "0", "ETag": hashlib.sha1(b"blob 4\0a b\n").hexdigest()}
        hub = self.serve(
            lambda x: x.reply(200, headers, b"a c\n"), lambda x: x.reply(200, headers, b"a b\n")
        )
        self.assertIn("not the file", self.fetch(hub, "merges.txt"))
        self.assertEqual(self.fetch(hub, "merges.txt"), "")

    def test_a_damaged_file_in_the_cache_is_replaced(self) -> None:
        (self.folder / NAME).write_bytes(WEIGHTS[:500])
        self.assertEqual(self.fetch(self.serve(lambda x: x.send_file(WEIGHTS))), "")
        self.assertEqual(self.files(), {NAME: WEIGHTS})


if __name__ == "__main__":
    unittest.main()
