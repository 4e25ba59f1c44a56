"""What the worker process does with a request. It is served as an agent is: in a fork, which a cancel kills."""

from __future__ import annotations

import base64
import gc
import pickle

import numpy as np

from kernelsight.agent.messages import Reply
from kernelsight.dryrun.inventions import SMALL, USUAL
from kernelsight.dryrun.running import dry_run


def start() -> str:
    for inventions in (USUAL, SMALL):  # so that no fork has to import NumPy's generator
        inventions.contents("f32", 4, np.zeros(1, int), 0)
    np.unique(np.zeros(1, int))
    return "the dry run"


def handle(request: str) -> Reply:
    gc.disable()  # the fork ends with its answer
    run = dry_run(pickle.loads(base64.b64decode(request)))
    return Reply(details={"run": base64.b64encode(pickle.dumps(run)).decode()})
