import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

import diff


def resolve(folder, tool, **arguments):
    call = json.dumps({"tool": tool, "arguments": arguments}, default=str).encode()
    done = subprocess.run([sys.executable, diff.__file__, folder], input=call, capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.fixture
def note(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/a.md").write_text("".join(f"{number}\n" for number in range(1, 21)))
    return tmp_path / "notes/a.md"


def test_a_write_and_an_edit_show_the_lines_that_change_and_change_nothing(note):
    text = note.read_text()
    wanted = {"message": "Add 1 line and remove 1 line?", "preview": "@@ line 7\n 7\n 8\n 9\n-10\n+zéhn\n 11\n 12\n 13"}
    assert resolve(note.parent, "write_file", path=note, content=text.replace("10", "zéhn")) == wanted
    edits = [{"oldText": "10\r\n", "newText": "ten\n"}, {"oldText": "ten", "newText": "zéhn"}]
    assert resolve(note.parent, "edit_file", path=note, edits=edits) == wanted
    assert note.read_text() == text


def test_a_new_file_and_an_unchanged_one_need_no_preview(note):
    assert resolve(note.parent, "write_file", path=note.with_name("b"), content="a\nb") == {
        "message": "Create a file of 2 lines?"
    }
    assert list(resolve(note.parent, "write_file", path=note, content=note.read_text())) == ["message"]


def test_line_ends_are_changes_that_can_be_seen(note):
    note.write_bytes(b"a\r\nb\n")
    preview = resolve(note.parent, "write_file", path=note, content="a\nb")["preview"]
    assert preview == "@@ line 1\n-a␍\n-b\n+a\n+b (no line end)"


def test_nothing_is_read_outside_the_folders_or_from_what_is_no_text_file(note, tmp_path):
    (tmp_path / "secret").write_text("hunter2")
    note.with_name("link").symlink_to(tmp_path / "secret")
    note.with_name("image").write_bytes(b"\xff\xd8")
    os.mkfifo(note.with_name("pipe"))
    inside = [f"{note.parent}/{name}" for name in ("link", "../secret", "image", "pipe", "a\0")]
    for path in tmp_path / "secret", "a.md", "~/a.md", 5, *inside:
        said = resolve(note.parent, "write_file", path=path, content="")
        assert list(said) == ["message"] and said["message"].startswith("No diff"), path


def test_an_edit_with_no_exact_match_is_not_guessed_at(note):
    said = resolve(note.parent, "edit_file", path=note, edits=[{"oldText": " 10", "newText": "ten"}])
    assert "edit 1 has no exact match" in said["message"] and "preview" not in said


@pytest.mark.parametrize("size", [0, 5, 40, 3 * diff.MOST_COMPARED])
def test_every_diff_turns_the_old_text_into_the_new(size):
    chance = random.Random(size)
    for _ in range(30):
        before = [chance.choice("abc") for _ in range(size)]
        after = [line if chance.random() < 0.9 else chance.choice("ax") for line in before if chance.random() < 0.95]
        built, at = [], 0
        for line in diff.diff(before, after):
            if line.startswith("@@"):
                start = int(line.split()[-1]) - 1
                built, at = built + before[at:start], start
            else:
                assert line[0] == "+" or before[at] == line[1:]
                built += [line[1:]] * (line[0] != "-")
                at += line[0] != "+"
        assert built + before[at:] == after


def test_it_names_a_missing_folder_as_a_mistake():
    assert subprocess.run([sys.executable, Path(diff.__file__)], capture_output=True, check=False).returncode == 2
