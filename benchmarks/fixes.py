"""Times every fix of the kernels in fixes/ on the local GPU, and prints a Markdown table."""

import asyncio
import sys
from pathlib import Path

from kernelsight.engine.engine import Engine
from kernelsight.measuring.inputs import UnmeasurableError
from kernelsight.measuring.measurer import Measurer
from kernelsight.measuring.results import Measurement, duration
from kernelsight.model.snapshot import Snapshot

FOLDER = Path(__file__).resolve().parent / "fixes"
LANGUAGES = {"numba_kernels.py": "numba", "cuda_kernels.cu": "C++", "cupy_kernels.py": "CuPy"}
ASKED = {"numba_kernels.py": ["RADIUS):"], "cuda_kernels.cu": ["at += stride", "TAPS; ++t", "amplify<<<"]}
"""Where an edit is asked for, though no finding calls for it."""
COLUMNS = ["Kernel", "Fix", "Instructions", "Registers", "Time", "Verdict", "Speed, middle half", "Outputs"]


def row(language: str, measurement: Measurement) -> list[str]:
    fix, speed, difference = measurement.fix, measurement.speed, measurement.reply["difference"]
    binaries = fix.before.binary, fix.after.binary
    return [
        f"{language} `{fix.before.name}`",
        fix.title.partition(" (")[0],
        " -> ".join(str(each.instructions) for each in binaries),
        " -> ".join(str(each.resources.registers) for each in binaries),
        " -> ".join(map(duration, measurement.medians)),
        f"**{speed}**" if speed.outcome == "slower" else str(speed),
        f"{speed.low:.2f} to {speed.high:.2f}",
        f"{difference['absolute'] / difference['scale']:.0e}" if difference else measurement.outputs,
    ]


async def measurements(engine: Engine, name: str):
    snapshot = Snapshot()
    source = snapshot.read(FOLDER / name)
    measurer = await Measurer.start(engine, source, snapshot)
    kernels = measurer.report.kernels
    if broken := next((kernel for kernel in kernels if not kernel.binary), None):
        raise UnmeasurableError(f"{name}: {broken.name} was not compiled: {broken.reason}")
    async for each in measurer.all_of([kernel for kernel in kernels if measurer.fixes(kernel)]):
        yield each
    for text in ASKED.get(name, ()):
        async for each in measurer.asked_at(source.text.index(text), kernels):
            yield each


async def main() -> int:
    engine, devices, failed = Engine(), set(), False
    try:
        print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
        for name, language in LANGUAGES.items():
            async for each in measurements(engine, name):
                if each.error:
                    failed = True
                    print(f"{name}: {each.kernel.name}: {each.error}", file=sys.stderr)
                else:
                    devices.add(f"{each.reply['device']}, {each.kernel.compiler}")
                    print(f"| {' | '.join(row(language, each))} |", flush=True)
    except UnmeasurableError as error:
        sys.exit(str(error))
    finally:
        await engine.close()
    print("", *sorted(devices), sep="\n")
    return failed


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
