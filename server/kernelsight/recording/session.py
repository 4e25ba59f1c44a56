"""One run of a command. Its processes only append notes; this one alone writes the recording."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from kernelsight.agent.messages.record import FOLDER_VARIABLE, ORDERS, REACHED, Note, Orders
from kernelsight.launches.recording import RecordingError
from kernelsight.model.kernel import definition_key
from kernelsight.recording import merging, store
from kernelsight.recording.notebooks import Notebooks
from kernelsight.toolchain.foreground import run_in_foreground
from kernelsight.toolchain.process import AGENT_FOLDER

SAVE_SECONDS = 2.0


@dataclass
class Session:
    project: Path
    keep: int = 0
    """See `Orders`."""
    fresh: bool = False
    """Drop what earlier runs recorded, once this one has something."""
    kernels: set[tuple[str, str, str]] = field(default_factory=set)
    kept: int = 0
    troubles: dict[str, None] = field(default_factory=dict)
    reached: bool = False
    """Whether the recorder got into any process."""
    unsaved: str = ""
    """Why the recording could not be written."""
    _pending: merging.Files = field(default_factory=dict)
    _read: dict[Path, int] = field(default_factory=dict)
    _notebooks: Notebooks | None = None

    def run(self, command: Sequence[str]) -> int:
        """The command's status, negative for a signal. Raises OSError if it cannot be started."""
        self._notebooks = Notebooks(self.project, command)
        with store.scratch(bool(self.keep)) as name:
            folder = Path(name)
            (folder / ORDERS).write_text(json.dumps(Orders(project=str(self.project), keep=self.keep)))
            path = filter(None, [str(AGENT_FOLDER / "record" / "hook"), os.environ.get("PYTHONPATH")])
            env = {FOLDER_VARIABLE: name, "PYTHONPATH": os.pathsep.join(path)}
            status = run_in_foreground(command, env, lambda: self._collect(folder), SAVE_SECONDS)
            self.reached = (folder / REACHED).exists()
        return status

    def _notes(self, folder: Path) -> Iterator[Note]:
        """The whole lines that have come since the last look."""
        for path in sorted(folder.glob("*.notes")):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                while (line := file.readline()).endswith(b"\n"):
                    self._read[path] = file.tell()
                    yield json.loads(line)

    def _take(self, note: Note, folder: Path) -> None:
        if "trouble" in note:
            self.troubles[note["trouble"]] = None
            return
        file, kernel = note["file"], note["kernel"]
        if "cell" in note:
            if not (placed := self._notebooks and self._notebooks.place(kernel, note["cell"])):
                self.troubles[f"{kernel['name']} is defined in a cell that no notebook of the project has"] = None
                return
            file, kernel = placed
        self.kernels.add((file, kernel["scope"], definition_key(kernel["name"], kernel.get("earlier_namesakes", 0))))
        self._pending.setdefault(file, []).append(merging.portable(kernel, self.project))
        if "unkept" in note:
            self.troubles[f"the values of a launch of {kernel['name']} were not kept: {note['unkept']}"] = None
        if "contents" in note:
            store.keep(self.project / file, kernel, folder / note["contents"])
            self.kept += 1

    def _collect(self, folder: Path) -> None:
        try:
            for note in self._notes(folder):
                self._take(note, folder)
        except (OSError, ValueError) as error:
            self.troubles[f"some notes were lost ({error})"] = None
        if self._pending:
            try:
                store.save(self.project, self._pending, self.fresh)
                self._pending, self.fresh, self.unsaved = {}, False, ""
            except (OSError, RecordingError) as error:
                self.unsaved = str(error)
