"""Runs clang-tidy, cheaply, on each source of build/ that is or includes one of the given files.

Most of clang-tidy's time goes to headers, so sources that share their flags are joined and checked
as one. A join that fails is split, since its sources' private names may clash: only a source that
fails alone is reported. A source that passed is not checked again until it, a header of ours that
it reaches, its flags or clang-tidy change.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
PASSED = ROOT / "build/lint/passed"
OWN_HEADERS = f"^{re.escape(str(ROOT))}/"
LONGEST_JOIN = 24

INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)', re.MULTILINE)
DEFINITION = re.compile(
    r"^(?:struct|class|enum class|using) (\w+) [={:]|^\w[^(=\n]*? (\w+)(?:\(| =|\[|\{)",
    re.MULTILINE,
)
# What changes the meaning of the code. The other flags may be ones that only GCC knows.
MEANINGFUL_FLAG = re.compile(r"-(D|U|I|isystem|std=|march=|fopenmp)")


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]


def sources() -> list[Source]:
    """Each once. Of a source that is built for every instruction-set level, the last level."""
    found = {}
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
        path = Path(entry["file"]).resolve()
        found[path] = Source(path, tuple(filter(MEANINGFUL_FLAG.match, words)))
    return [source for path, source in found.items() if ROOT / "build" not in path.parents]


@functools.cache
def includes(path: Path, folders: tuple[Path, ...]) -> list[Path]:
    names = INCLUDE.findall(path.read_text())
    candidates = (folder / name for name in names for folder in (path.parent, *folders))
    return [candidate.resolve() for candidate in candidates if candidate.is_file()]


@functools.cache
def reached(source: Source) -> set[Path]:
    """The source, and the headers that it reaches outside the system's folders."""
    folders = tuple(Path(flag[2:]) for flag in source.flags if flag.startswith("-I"))
    seen, waiting = set(), [source.path]
    while waiting:
        if (path := waiting.pop()) not in seen:
            seen.add(path)
            waiting += includes(path, folders)
    return seen


@functools.cache
def version() -> str:
    return subprocess.check_output(["clang-tidy", "--version"], text=True)


def stamp_of(source: Source) -> Path:
    """The file whose existence says that the source, as it now is, has passed."""
    digest = hashlib.sha256(repr((version(), source)).encode())
    for path in [CONFIG, *sorted(reached(source))]:
        digest.update(path.read_bytes())
    return PASSED / digest.hexdigest()


def clang_tidy(path: Path, join: list[Source]) -> tuple[bool, str]:
    command = ["clang-tidy", "--quiet", f"--config-file={CONFIG}", f"--header-filter={OWN_HEADERS}"]
    command += [str(path), "--", *join[0].flags]
    command += [*(f"-iquote{source.path.parent}" for source in join), "-ferror-limit=0"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.returncode == 0, done.stdout or done.stderr


def check_joined(join: list[Source]) -> list[list[Source]]:
    """The smaller joins to try instead, or none if this one passes."""
    texts = [source.path.read_text() + "\n" for source in join]
    owners = [source for source, text in zip(join, texts) for _ in range(text.count("\n"))]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "joined.cpp"
        path.write_text("".join(texts))
        passed, output = clang_tidy(path, join)
    if passed:
        return []
    lines = re.findall(r"/joined\.cpp:(\d+):\d+: error", output)
    blamed = {owners[min(int(line), len(owners)) - 1] for line in lines}
    parts = [[s for s in join if s in blamed], [s for s in join if s not in blamed]]
    return parts if all(parts) else [[source] for source in join]


def check(join: list[Source], stamps: dict[Source, Path]) -> list[list[Source]]:
    """Stamps the sources if they pass. Returns the joins that are still to be checked."""
    if len(join) > 1:
        if parts := check_joined(join):
            return parts
    else:
        passed, output = clang_tidy(join[0].path, join)
        if not passed:
            print(output, end="", flush=True)
            return []
    for source in join:
        stamps[source].touch()
    return []


def names_in(source: Source) -> set[str]:
    """Roughly, what it defines outside any class or function."""
    return {"".join(found) for found in DEFINITION.findall(source.path.read_text())}


def joins_of(waiting: list[Source]) -> list[list[Source]]:
    """Sources that define the same name go apart. The longest join comes first, so that the
    processors finish together."""
    groups: dict[object, list[tuple[list[Source], set[str]]]] = defaultdict(list)
    for source in waiting:
        # The library's layers have names in common, such as `copy`.
        layer = source.path.relative_to(ROOT).parts[0]
        group, names = groups[layer, source.flags], names_in(source)
        for join, taken in group:
            if len(join) < LONGEST_JOIN and names.isdisjoint(taken):
                join.append(source)
                taken |= names
                break
        else:
            group.append(([source], names))
    return sorted((join for group in groups.values() for join, _ in group), key=len, reverse=True)


def main() -> int:
    wanted = {Path(name).resolve() for name in sys.argv[1:]}
    stamps = {source: stamp_of(source) for source in sources() if reached(source) & wanted}
    waiting = [source for source, stamp in stamps.items() if not stamp.exists()]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        running = {pool.submit(check, join, stamps) for join in joins_of(waiting)}
        while running:
            done, running = wait(running, return_when=FIRST_COMPLETED)
            running |= {pool.submit(check, join, stamps) for each in done for join in each.result()}
    failed = sum(not stamp.exists() for stamp in stamps.values())
    print(f"{len(stamps)} sources, {len(stamps) - len(waiting)} unchanged, {failed} failed")
    for path in sorted(wanted.difference(*map(reached, stamps))):
        print(f"not checked, for build/ does not compile it: {path.relative_to(ROOT)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
