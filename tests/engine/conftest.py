import pytest

from kernelsight.engine.engine import Engine
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source


class Typist:
    """An editor's engine, with the jobs that it really ran and the reports that it gave for the last text."""

    def __init__(self, folder):
        self.folder, self.engine = folder, Engine({"arch": "sm_90"}, interactive=True)
        self.ran, self.reports, self.before_running = [], [], None
        self.attention = None
        execute = self.engine.runner._execute

        async def counted(job, limits):
            self.ran.append(job)
            if self.before_running:
                await self.before_running(job)
            return await execute(job, limits)

        self.engine.runner._execute = counted

    async def type(self, name, text, heard=lambda report: None):
        self.ran, self.reports = [], []
        source = Source(self.folder / name, text)
        return await self.engine.analyse(
            source,
            Snapshot({source.path: source}),
            lambda report: (self.reports.append(report), heard(report)),
            attention=self.attention,
        )


@pytest.fixture
async def typist(tmp_path):
    typist = Typist(tmp_path)
    yield typist
    await typist.engine.close()
