"""The recording as a file: merging, spelling and reading it back."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsight.launches.recording import NAME, RecordingError, parse, recorded
from kernelsight.model.kernel import Argument, Launch
from kernelsight.model.snapshot import Snapshot
from kernelsight.recording import merging, store


def noted(name="k", size=8, revision="a", **more):
    arguments = [{"dtype": "float32", "shape": [size], "layout": "C"}, {"dtype": "int32", "shape": [], "value": size}]
    launches = [{"grid": [2], "block": [4], "arguments": arguments}]
    return {"kind": "raw", "name": name, "scope": "f", "line": 3, "revision": revision, "launches": launches, **more}


def sizes(files):
    return {each["name"]: [launch["arguments"][0]["shape"][0] for launch in each["launches"]] for each in files["a.py"]}


kernels = st.builds(noted, st.sampled_from("kmn"), st.integers(1, 40), source=st.lists(st.text(), max_size=2))


@given(st.lists(kernels, min_size=1, max_size=14), st.randoms())
def test_the_text_does_not_depend_on_order_or_repetition(notes, random):
    files = merging.merged({}, {"a.py": notes})
    assert json.loads(merging.spelt(files)) == {"version": 1, "files": files}
    assert merging.merged({}, {"a.py": random.sample(notes, len(notes))}) == files
    assert merging.merged(files, {"a.py": notes}) == files


def test_runs_add_up_until_the_file_changes():
    first = merging.merged({}, {"a.py": [noted("k", 8), noted("m", 8)]})
    second = merging.merged(first, {"a.py": [noted("k", 16)]})
    assert sizes(second) == {"k": [16, 8], "m": [8]}
    assert sizes(merging.merged(second, {"a.py": [noted("k", 4, revision="b")]})) == {"k": [4], "m": [8]}


def test_the_largest_launches_stay():
    assert sizes(merging.merged({}, {"a.py": [noted(size=n) for n in range(1, 100)]})) == {"k": list(range(99, 91, -1))}


def test_paths_follow_the_project_and_no_other_path_is_kept():
    options = ["-I/old/place/include", "-I", "/opt/include", "-I/old/place2", "--include-path=/usr/x", "-DHALF=1/2"]
    source = ['#include "/old/place/a.h"\n', f'#include "{Path.home()}/b.h"\n']
    text = merging.spelt({"a.py": [merging.portable(noted(options=options, source=source), Path("/old/place"))]})
    assert not any(part in text for part in ("/old", "/opt", "/usr", str(Path.home())))
    (entry,) = parse(text, Path("/new", NAME))["a.py"]
    assert entry.options == ("-I/new/include", "-DHALF=1/2")
    assert entry.source == f'#include "/new/a.h"\n#include "{Path.home()}/b.h"\n'


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_recording_is_read_and_depended_on(tmp_path, saved):
    before = Snapshot()
    assert recorded(before, tmp_path / "pkg/é.py").entries == ()
    assert tmp_path / NAME in before.consulted
    (tmp_path / NAME).write_bytes(saved(merging.spelt({"pkg/é.py": [noted()]})).encode())
    (entry,) = recorded(Snapshot(), tmp_path / "pkg/é.py").named("raw", "k")
    arguments = Argument(dtype="float32", shape=(8,), layout="C"), Argument(dtype="int32", shape=(), bounds=(8, 8))
    assert entry.launches == (Launch(None, arguments, (2,), (4,)),)
    proved = entry.likely_launches[0].proved
    assert [(each.dtype, each.shape, each.bounds) for each in proved.arguments] == [
        ("float32", (None,), None),
        ("int32", (), None),
    ]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"version": 2, "files": 0}', "has version 2"),
        ("<<<<<<< HEAD", "is damaged"),
        ("[]", "is damaged"),
        ('{"version": 1, "files": {"a.py": [{"kind": "raw"}]}}', "'name' is missing"),
    ],
)
def test_what_cannot_be_read_is_explained_and_never_overwritten(tmp_path, text, why):
    (tmp_path / NAME).write_text(text)
    assert why in recorded(Snapshot(), tmp_path / "a.py").note
    with pytest.raises(RecordingError, match=why):
        store.save(tmp_path, {"a.py": [noted()]}, fresh=True)
    assert (tmp_path / NAME).read_text() == text
