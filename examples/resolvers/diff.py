"""A resolver for `mrtr proxy` that shows what `write_file` or `edit_file` would change. It needs only Python.

It reads files only inside the given folders, since whoever is asked sees their lines.
"""

import argparse
import difflib
import json
import sys
from pathlib import Path
from typing import Any

LARGEST = 1 << 20
# Finding the shortest diff can take time in the square of the number of lines.
MOST_COMPARED = 2000
CONTEXT = 3


class NoDiff(Exception):
    """Why none can be shown."""


def read(named: object, folders: list[Path]) -> str | None:
    """The file's text, or None if there is no such file yet."""
    if not isinstance(named, str) or not Path(named).is_absolute() or ".." in Path(named).parts:
        raise NoDiff("the path is relative, or has ..")
    try:
        path = Path(named).resolve()
        if not any(path.is_relative_to(folder.resolve()) for folder in folders):
            raise NoDiff("the file is outside the folders that may be read")
        if not path.exists():
            return None
        if not path.is_file() or path.stat().st_size > LARGEST:
            raise NoDiff("what is there is not a file of up to 1 MiB")
        return path.read_bytes().decode()
    except (OSError, RuntimeError, ValueError) as error:
        raise NoDiff("the file cannot be read as UTF-8") from error


def edited(text: str | None, edits: list[dict[str, str]]) -> str:
    """As server-filesystem does, each edit replaces its first match, and every line comes to end with LF."""
    if text is None:
        raise NoDiff("there is no such file")
    text = text.replace("\r\n", "\n")
    for number, edit in enumerate(edits, 1):
        old, new = (edit[key].replace("\r\n", "\n") for key in ("oldText", "newText"))
        if old not in text:
            raise NoDiff(f"edit {number} has no exact match, and the server may take a loose one")
        text = text.replace(old, new, 1)
    return text


def lines_of(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return whole + [f"{last} (no line end)"] * bool(last)


def common_start(before: list[str], after: list[str]) -> int:
    differing = (at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new)
    return next(differing, min(len(before), len(after)))


def diff(before: list[str], after: list[str]) -> list[str]:
    """A unified diff's hunks, each headed by its first line's number in the old file."""
    start = common_start(before, after)
    end = common_start(before[start:][::-1], after[start:][::-1])
    start, end = max(start - CONTEXT, 0), max(end - CONTEXT, 0)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if min(len(before), len(after)) > MOST_COMPARED:
        return [f"@@ line {start + 1}", *(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    shown = []
    for hunk in difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(CONTEXT):
        shown.append(f"@@ line {start + hunk[0][1] + 1}")
        for kind, old_from, old_to, new_from, new_to in hunk:
            shown += [(" " if kind == "equal" else "-") + line for line in before[old_from:old_to]]
            shown += [f"+{line}" for line in after[new_from:new_to] if kind != "equal"]
    return shown


def judge(tool: str, arguments: dict[str, Any], folders: list[Path]) -> dict[str, str]:
    try:
        before = read(arguments.get("path"), folders)
        after = edited(before, arguments["edits"]) if tool == "edit_file" else arguments["content"]
        if len(after) > LARGEST:
            raise NoDiff("the new text is over 1 MiB")
    except NoDiff as why:
        return {"message": f"No diff can be shown: {why}."}
    if before is None:
        return {"message": f"Create a file of {count(len(lines_of(after)))}?"}
    if before == after:
        return {"message": "The file already has this text."}
    # A carriage return at the end of a line would not be seen.
    shown = [line.replace("\r", "␍") for line in diff(lines_of(before), lines_of(after))]
    added, removed = (count(sum(line.startswith(sign) for line in shown)) for sign in "+-")
    return {"message": f"Add {added} and remove {removed}?", "preview": "\n".join(shown)}


def count(lines: int) -> str:
    return f"{lines:,} line" + "s" * (lines != 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="one that the server may write in")
    folders, call = parser.parse_args().folders, json.load(sys.stdin.buffer)
    sys.stdout.buffer.write(json.dumps(judge(call["tool"], call["arguments"], folders), ensure_ascii=False).encode())


if __name__ == "__main__":
    main()
