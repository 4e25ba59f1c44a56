import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from kernelsight.model import project_index
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source


@given(st.text("ab_é1 .(\r\n\t"), st.text("ab_é1", min_size=1, max_size=3))
def test_a_word_is_found_exactly_where_it_stands_whole(text, word):
    source = Source(Path("/a.py"), "\ufeff" + text)
    found = Snapshot({source.path: source}).holding([source.path], [word])
    assert bool(found) == (word in re.findall(r"\w+", text))


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr(project_index, "SETTLED_NANOSECONDS", 0)
    (tmp_path / "deep").mkdir()
    for name in ("a.py", "b.py"):
        (tmp_path / name).write_text("blur(x)")
    read, real = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read.append(path.name) or real(path))

    def holders(word):
        read.clear()
        snapshot = Snapshot()
        return [path.name for path in snapshot.holding(snapshot.files(tmp_path), [word])], list(read)

    assert holders("blur") == (["a.py", "b.py"], ["a.py", "b.py"])
    assert holders("x") == (["a.py", "b.py"], [])
    (tmp_path / "b.py").write_text("sharpen(x)")
    assert holders("blur") == (["a.py"], ["b.py"])


def test_a_file_added_deep_in_a_project_is_listed_at_once(tmp_path):
    (tmp_path / "deep").mkdir()
    for count in range(20):
        assert len(Snapshot().files(tmp_path)) == count
        (tmp_path / "deep" / f"{count}.py").touch()
