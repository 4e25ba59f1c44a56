"""A real git repository with kernels in it."""

import json
import subprocess

from support.checking import command_line

SUMS = """#include "weights.cuh"

__global__ void sums(const float* a, float* out, int steps) {
    float kept[WIDTH] = {};
    for (int s = 0; s < steps; ++s)
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) kept[k] += weighed(a[s * WIDTH + k], a[threadIdx.x]);
#pragma unroll
    for (int k = 0; k < WIDTH; ++k) out[k * 256 + threadIdx.x] = kept[k];
}

void run(float* a, float* out) { sums<<<4, 256>>>(a, out, 8); }
"""
WEIGHTS = """#define WIDTH 4
__device__ inline float weighed(float a, float b) {
    return a * b;
}
"""
LEGACY = """__global__ void halve(float* a) {
    a[threadIdx.x] = a[threadIdx.x] * 0.3 + a[threadIdx.x + 32];
}

void launch(float* a) { halve<<<1, 32>>>(a); }
"""


class Repository:
    def __init__(self, root, files=None):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.git("config", "user.name", "Test")
        self.git("config", "user.email", "test@example.com")
        standard = {"src/sums.cu": SUMS, "src/weights.cuh": WEIGHTS, "src/legacy.cu": LEGACY}
        for name, text in ({"kernelsight.toml": 'arch = "sm_90"\n'} | (standard if files is None else files)).items():
            self.write(name, text)
        self.commit()

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.root, check=True, capture_output=True, text=True).stdout

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "A step")
        return self.git("rev-parse", "HEAD").strip()

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())

    def edit(self, name, old, new):
        text = (self.root / name).read_bytes().decode()
        assert old in text
        self.write(name, text.replace(old, new))

    def run(self, *arguments, inside=""):
        return command_line(*arguments, cwd=self.root / inside)

    def json(self, *arguments, inside=""):
        done = self.run(*arguments, "--format", "json", inside=inside)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    def keep_baseline(self):
        self.write("kernels.json", self.run("check", ".", "--no-fixes", "--format", "json").stdout)
