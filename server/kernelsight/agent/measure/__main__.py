"""`python -m kernelsight.agent.measure REQUEST REPLY`, which are files of JSON."""

import json
import os
import sys
from pathlib import Path

from ..messages.measure import MeasureReply, MeasureRequest
from .driver import DeviceError


def _answer(request: MeasureRequest) -> MeasureReply:
    try:
        from .timing import measure

        return measure(request)
    except ModuleNotFoundError as error:
        return MeasureReply(error=f"it needs {error.name}; mend it with: {sys.executable} -m pip install {error.name}")
    except MemoryError:
        return MeasureReply(error="the launch's arrays do not fit in this machine's memory")
    except (DeviceError, OSError) as error:
        return MeasureReply(error=str(error))


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(_answer(json.loads(Path(sys.argv[1]).read_bytes()))))
    os._exit(0)  # an orderly end would wait for a kernel that hangs; the driver stops it when we are gone
