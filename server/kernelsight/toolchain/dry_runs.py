"""The worker process of dry runs. It is kept warm, supervised and forked as a compiler's agent is."""

from __future__ import annotations

import base64
import json
import pickle

from kernelsight.model.jobs import AgentJob, DryRunJob, Result
from kernelsight.toolchain.agents import Agent, AgentPool
from kernelsight.toolchain.process import Limits

WORKER = "kernelsight.dryrun.worker"


def worker(agents: AgentPool, limits: Limits) -> Agent:
    """Starts it if need be. Raises ToolError."""
    return agents.get(WORKER, limits)


async def run(job: DryRunJob, agents: AgentPool, limits: Limits) -> Result:
    """Its details hold the pickled `DryRun`. Raises ToolError."""
    request = json.dumps(base64.b64encode(pickle.dumps(job.setup)).decode())
    return await agents.run(AgentJob(WORKER, request), limits)
