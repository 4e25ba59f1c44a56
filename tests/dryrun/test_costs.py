"""The cost model against Nsight Compute's counters on an H200."""

import csv
from pathlib import Path

import numpy as np

from kernelsight.dryrun import costs


def test_it_gives_every_measured_cost():
    rows = list(csv.DictReader(Path(__file__).with_name("access_sm90.csv").read_text().splitlines()))
    assert len(rows) == 780
    for row in rows:
        offsets = np.array([[-1 if each == "-" else int(each) for each in row["offsets"].split()]])
        if row["space"] == "global":
            cost, least = costs.sectors(offsets, int(row["bytes"]))
        else:
            cost, least = costs.wavefronts(offsets, int(row["bytes"]), row["op"] == "ld")
        assert 1 <= least[0] <= cost[0] == int(row["cost"]), row
