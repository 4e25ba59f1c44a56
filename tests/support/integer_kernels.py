"""Seeded kernels of integer code, each with the values that C++ and CUDA define for it, worked out in Python."""

import operator
import random

BLOCKS, THREADS = 2, 64
SIZE = BLOCKS * THREADS
NAMES = "abcd"
MASK = 0xFFFFFFFF


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def wide(a, b):
    return a << 32 | b


WIDE = "((unsigned long long){0} << 32 | {1})"
OPERATIONS = {
    "({0} + {1})": operator.add,
    "({0} - {1})": operator.sub,
    "({0} * {1})": operator.mul,
    "({0} ^ ~{1})": lambda a, b: a ^ ~b,
    "({0} | {1} & 0xff00u)": lambda a, b: a | b & 0xFF00,
    "({0} << {1} % 32)": lambda a, b: a << b % 32,
    "({0} >> {1} % 32)": lambda a, b: a >> b % 32,
    "((int){0} >> {1} % 32)": lambda a, b: signed(a) >> b % 32,
    "({0} / ({1} % 999 + 1))": lambda a, b: a // (b % 999 + 1),
    "((int){0} / (int)({1} % 999 + 2))": lambda a, b: quotient(signed(a), b % 999 + 2),
    "((int){0} % -(int)({1} % 99 + 2))": lambda a, b: signed(a) - quotient(signed(a), b % 99 + 2) * (b % 99 + 2),
    "((int){0} / 7 + {1} % 10)": lambda a, b: quotient(signed(a), 7) + b % 10,
    "min((int){0}, (int){1})": lambda a, b: min(signed(a), signed(b)),
    "max({0}, {1})": max,
    "((int){0} < (int){1} ? {0} : 5u)": lambda a, b: a if signed(a) < signed(b) else 5,
    "((signed char){0} * (unsigned short){1})": lambda a, b: signed(a, 8) * (b & 0xFFFF),
    "(({0} >> 5 & 0x7f) + (short)({1} >> 3))": lambda a, b: (a >> 5 & 0x7F) + signed(b >> 3, 16),
    "__mulhi({0}, {1})": lambda a, b: signed(a) * signed(b) >> 32,
    "__umul24({0}, {1})": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "(__popc({0}) + __clz({1}))": lambda a, b: a.bit_count() + 32 - b.bit_length(),
    "(__brev({0}) + __ffs({1}))": lambda a, b: int(f"{a:032b}"[::-1], 2) + (b & -b).bit_length(),
    "__funnelshift_l({0}, {1}, {0})": lambda a, b: wide(b, a) << a % 32 >> 32,
    "__byte_perm({0}, {1}, 0x6143)": lambda a, b: a >> 24 | (b & 255) << 8 | (a >> 8 & 255) << 16 | (b >> 16) << 24,
    "__usad({0}, {1}, 3)": lambda a, b: abs(a - b) + 3,
    f"((long long){WIDE} / 1000003)": lambda a, b: quotient(signed(wide(a, b), 64), 1000003),
    f"({WIDE} % ({{0}} | 1ull))": lambda a, b: wide(a, b) % (a | 1),
    f"__umul64hi({WIDE}, 0xF123456789ABCDEFull)": lambda a, b: wide(a, b) * 0xF123456789ABCDEF >> 64,
    "__float2int_rd((float)({0} % 4096) / -8.0f + {1} % 64)": lambda a, b: -(a % 4096) // 8 + b % 64,
    "mixed({0}, {1})": lambda a, b: a * 3 + b if a % 2 else b,
}
PREAMBLE = "__device__ __noinline__ unsigned mixed(unsigned a, unsigned b) { return a % 2 ? a * 3 + b : b; }\n"


def expression(generator, depth=2):
    """Its text, and a function of a thread's variables."""
    if not depth:
        name = generator.choice(NAMES)
        return name, operator.itemgetter(name)
    text, compute = generator.choice(list(OPERATIONS.items()))
    (left, first), (right, second) = expression(generator, depth - 1), expression(generator, 0)
    return f"(unsigned){text.format(left, right)}", lambda own: compute(first(own), second(own)) & MASK


def group(values, at, size):
    return values[at // size * size :][:size]


def exchanges(name):
    """Statements that mix `v` between threads, and what each thread gets, given all values and its number."""
    tile = f"tile[t] = v; __syncthreads(); {name} += tile[(t * 5 + 3) % 64]; __syncthreads();"
    counted = "tile[t] = 0; __syncthreads(); atomicAdd(&tile[v % 4], v); atomicMax(&tile[4], v); __syncthreads();"
    return {
        tile: lambda v, i: group(v, i, 64)[(i * 5 + 3) % 64],
        f"{counted} {name} += tile[1] ^ tile[4]; __syncthreads();": lambda v, i: (
            sum(each for each in group(v, i, 64) if each % 4 == 1) ^ max(group(v, i, 64))
        ),
        f"{name} += __shfl_xor_sync(~0u, v, 5);": lambda v, i: v[i ^ 5],
        f"{name} += __shfl_up_sync(~0u, v, 3, 16);": lambda v, i: v[i - 3 if i % 16 >= 3 else i],
        f"{name} += __shfl_down_sync(~0u, v, 7, 8);": lambda v, i: v[i + 7 if i % 8 == 0 else i],
        f"{name} += __shfl_sync(~0u, v, v, 16);": lambda v, i: group(v, i, 16)[v[i] % 16],
        f"{name} += __ballot_sync(~0u, v & 4);": lambda v, i: sum(
            1 << n for n, e in enumerate(group(v, i, 32)) if e & 4
        ),
        f"{name} += __match_any_sync(~0u, v % 3);": lambda v, i: sum(
            1 << lane for lane, each in enumerate(group(v, i, 32)) if each % 3 == v[i] % 3
        ),
        f"{name} += __reduce_min_sync(~0u, v);": lambda v, i: min(group(v, i, 32)),
        f"{name} += __syncthreads_count(v & 1);": lambda v, i: sum(each & 1 for each in group(v, i, 64)),
    }


def statement(generator, threads):
    """Its text. It is also carried out on each thread's variables."""
    (text, value), name, kind = expression(generator), generator.choice(NAMES), generator.randrange(5)
    if kind == 0:
        line, received = generator.choice(list(exchanges(name).items()))
        values = list(map(value, threads))
        for at, own in enumerate(threads):
            own[name] = own[name] + received(values, at) & MASK
        return f"{{ unsigned v = {text}; {line} }}"
    other = generator.choice([each for each in NAMES if each != name])
    for own in threads:
        if kind == 4:
            own["kept"][own[other] % 8] = value(own)
            own[name] ^= own["kept"][own[name] % 8]
        for _ in range({1: 1, 2: own[other] % 3 == 0, 3: own[other] % 4, 4: 0}[kind]):
            own[name] = own[name] + value(own) & MASK
    return {
        1: f"{name} += {text};",
        2: f"if ({other} % 3 == 0) {name} += {text};",
        3: f"for (unsigned k = 0; k < {other} % 4; ++k) {name} += {text};",
        4: f"kept[{other} % 8] = {text}; {name} ^= kept[{name} % 8];",
    }[kind]


def kernel(seed):
    """The source of `k{seed}(uint4* data)`, the numbers that it is given, and those that it leaves."""
    generator = random.Random(seed)
    special = [0, 1, MASK, 1 << 31]
    given = [generator.choice([generator.getrandbits(32)] * 28 + special) for _ in range(4 * SIZE)]
    threads = [dict(zip(NAMES, given[4 * at :], strict=False), kept=[0] * 8) for at in range(SIZE)]
    lines = [
        f'extern "C" __global__ void k{seed}(uint4* data) {{',
        "__shared__ unsigned tile[64];",
        "unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t, kept[8] = {};",
        "unsigned a = data[i].x, b = data[i].y, c = data[i].z, d = data[i].w;",
        *(statement(generator, threads) for _ in range(16)),
        "data[i] = make_uint4(a, b, c, d);\n}\n",
    ]
    return "\n".join(lines), given, [own[name] for own in threads for name in NAMES]
