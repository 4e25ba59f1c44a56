"""Occupancy against two oracles: an H100's driver, and the toolkit's own headers."""

import csv
import itertools
import re
import subprocess
from pathlib import Path

from cuda import pathfinder

from kernelsight.binary.occupancy import HARDWARE, max_shared, max_threads, next_step, occupancy
from kernelsight.model.machine import Resources
from kernelsight.toolchain import tools

ORACLE = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
    cudaOccDeviceProp device;
    cudaOccFuncAttributes kernel;
    cudaOccDeviceState state;
    cudaOccResult result;
    int threads;
    size_t dynamic;
    device.maxThreadsPerBlock = kernel.maxThreadsPerBlock = 1024;
    device.regsPerMultiprocessor = 65536;
    device.warpSize = 32;
    device.sharedMemPerBlock = 49152;
    device.numSms = 1;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
    while (scanf("%d %d %d %d %zu %zu %d %zu %d %d %zu", &device.computeMajor, &device.computeMinor,
                 &device.maxThreadsPerMultiprocessor, &device.regsPerBlock, &device.sharedMemPerMultiprocessor,
                 &device.sharedMemPerBlockOptin, &kernel.numRegs, &kernel.sharedSizeBytes, &kernel.numBlockBarriers,
                 &threads, &dynamic) == 11) {
        device.reservedSharedMemPerBlock = device.computeMajor >= 8 ? 1024 : 0;
        kernel.maxDynamicSharedSizeBytes = dynamic;
        int failed = cudaOccMaxActiveBlocksPerMultiprocessor(&result, &device, &kernel, &state, threads, dynamic);
        printf("%d\n", failed ? -1 : result.activeBlocksPerMultiprocessor);
    }
}
"""


def test_every_answer_of_an_h100_s_driver():
    with Path(__file__).with_name("occupancy_sm90.csv").open() as file:
        rows = [{key: int(value) for key, value in row.items() if key != "arch"} for row in csv.DictReader(file)]
    assert len(rows) == 1224
    for row in rows:
        resources = Resources(row["registers"], shared=row["static_shared"])
        assert occupancy((9, 0), resources, row["block_size"], row["dynamic_shared"]).blocks == row["blocks_per_sm"], (
            row
        )
        assert max_threads((9, 0), resources) == row["max_threads_per_block"], row


def test_every_architecture_agrees_with_cuda_occupancy_h(tmp_path):
    (tmp_path / "oracle.cpp").write_text(ORACLE)
    headers = pathfinder.find_nvidia_header_directory("cudart")
    subprocess.run([tools.find_host_compiler(), "-I", headers, "oracle.cpp", "-o", "oracle"], cwd=tmp_path, check=True)
    release = int(re.search(r"define CUDART_VERSION +(\d+)", Path(headers, "cuda_runtime_api.h").read_text())[1])
    known = [
        each for each in HARDWARE if release >= 13050 or each not in ((10, 3), (10, 7))
    ]  # new or corrected in 13.5
    grid = list(
        itertools.product(known, (16, 33, 72, 129, 255), (0, 4100, 49152), (0, 1, 5), (32, 96, 256, 1000), (0, 60000))
    )
    questions = "".join(
        f"{cc[0]} {cc[1]} {HARDWARE[cc].threads} {HARDWARE[cc].block_registers} {HARDWARE[cc].shared_kib << 10} "
        f"{max_shared(cc)} {' '.join(map(str, rest))}\n"
        for cc, *rest in grid
    )
    answers = subprocess.run([tmp_path / "oracle"], input=questions, capture_output=True, text=True, check=True).stdout
    for (cc, registers, shared, barriers, threads, dynamic), answer in zip(grid, answers.split(), strict=True):
        resources = Resources(registers, shared=shared, barriers=barriers)
        assert occupancy(cc, resources, threads, dynamic).blocks == int(answer), (cc, resources, threads, dynamic)


def test_every_architecture_that_nvcc_knows_has_its_hardware_described():
    listed = subprocess.run([tools.find("nvcc"), "--list-gpu-code"], capture_output=True, text=True, check=True).stdout
    assert {divmod(int(number), 10) for number in re.findall(r"sm_(\d+)", listed)} <= HARDWARE.keys()


def test_the_next_step_is_the_fewest_registers_that_give_another_block():
    shed, then = next_step((9, 0), Resources(42), 256)
    assert (shed, then.percent, occupancy((9, 0), Resources(42), 256).limiters) == (2, 75, ("registers",))
    assert next_step((9, 0), Resources(42, shared=49152), 256) is None
