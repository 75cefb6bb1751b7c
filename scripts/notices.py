"""Prints the licences of the crates that are linked into ingestd, and each distinct licence text once."""

import json
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

LICENCE_FILES = ("licen", "copying", "copyright", "notice", "unlicense")


def linked_crates() -> list[dict[str, Any]]:
    command = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"]
    metadata = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    needs = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    linked: set[str] = set()
    waiting = [metadata["resolve"]["root"]]
    while waiting:
        for need in needs[waiting.pop()]:
            if need["pkg"] not in linked and any(use["kind"] is None for use in need["dep_kinds"]):
                linked.add(need["pkg"])
                waiting.append(need["pkg"])
    return [crate for crate in metadata["packages"] if crate["id"] in linked]


def main() -> None:
    users = defaultdict(list)
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        print(f"{name}: {crate['license'] or 'see its text below'}")
        # Crates that bundle a C library keep its licence in a folder of its own.
        folder = Path(crate["manifest_path"]).parent
        for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
            if path.is_file() and path.name.lower().startswith(LICENCE_FILES) and path.suffix != ".rs":
                users[path.read_text(errors="replace").strip()].append(name)
    for text, names in users.items():
        print(f"\n{'=' * 79}\n{', '.join(dict.fromkeys(names))}\n\n{text}")


if __name__ == "__main__":
    main()
