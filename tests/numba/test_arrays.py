"""What host code is read to make, against NumPy itself."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from kernelsight.frontends.signatures.kinds import Kind
from kernelsight.launches.python.trace import trace
from kernelsight.launches.python.values import describe
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source

DTYPES = st.sampled_from(["bool", "uint8", "int16", "int32", "int64", "float16", "float32", "float64", "complex64"])
SHAPES = st.sampled_from([(4,), (4, 4), (1, 4), (4, 1), (2, 4, 4)])
MADE = st.builds("np.ones({}, '{}', order='{}')".format, SHAPES, DTYPES, st.sampled_from("CF"))
UNARY = """{}.T | {}.copy() | {}.astype('f4') | {}[1:] | {}[::2] | {}[..., 0] | {}[..., 1:] | {}[None] | {}.ravel()
    | {}.reshape(-1, 2) | np.zeros_like({}) | np.ascontiguousarray({}) | np.asfortranarray({}) | np.sqrt({}) | ({} * 2)
    | ({} * 0.5) | ({} / 2) | ({} > 0) | np.array({}) | np.asarray({}, 'f8') | np.expand_dims({}, 0) | np.pad({}, 1)
    | {}.cumsum() | {}.real | np.abs({}) | np.floor({}) | {}.view('u1') | np.argsort({})""".split("|")
BINARY = """({} + {}) | ({} / {}) | ({} @ {}) | np.maximum({}, {}) | np.where(True, {}, {}) | np.stack([{}, {}])
    | np.concatenate([{}, {}]) | np.vstack([{}, {}])""".split("|")
EXPRESSIONS = st.recursive(
    MADE,
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY).map(str.strip), inner)
        | st.builds(str.format, st.sampled_from(BINARY).map(str.strip), inner, inner)
    ),
    max_leaves=3,
)


def read(expression):
    source = Source(Path("/nowhere/host.py"), f"import numpy as np, cupy as cp, torch, math, io\nx = {expression}\n")
    return trace(source, Snapshot(), lambda _: False, set()).scopes[source.path].values["x"]


@settings(max_examples=200)
@given(EXPRESSIONS)
@pytest.mark.filterwarnings("ignore")
def test_what_is_said_of_an_array_is_true(expression):
    try:
        real = eval(expression, {"np": np})
    except (ValueError, TypeError, IndexError):
        real = None
    assume(real is not None and real.size and real.ndim)
    if (found := describe(read(expression))) is None:
        return
    assert found.dtype in (None, real.dtype.name)
    if found.shape is not None:
        assert all(ours in (None, theirs) for ours, theirs in zip(found.shape, real.shape, strict=True))
    if found.shape is not None and None not in found.shape:
        assert found.layout in (None, "C" if real.flags.c_contiguous else "F" if real.flags.f_contiguous else "A")


@pytest.mark.parametrize(
    ("expression", "spelled"),
    [
        ("cp.random.default_rng(0).random((2, 3), cp.float32)", "float32[:, ::1]"),
        ("cp.asarray(np.arange(6).reshape(2, 3)).T", "int64[::1, :]"),
        ("np.where(np.ones(3) > 0, np.ones(3, 'f4'), 0)", "float32[::1]"),
        ("np.zeros(3, [('x', 'f4'), ('n', int)])", "record(x=float32, n=int64)[::1]"),
        ("np.fromfile('data', np.uint16)", "uint16[::1]"),
        ("np.float32(io.read()) * 2", "float32"),
        ("math.sqrt(io.read())", "float64"),
        ("min(len(io.read()), 3)", "int64"),
        ("torch.zeros(2, 3)", "float32[:, ::1]"),
        ("torch.tensor([1.0, 2.0]).to('cuda')", "float32[::1]"),
        ("torch.arange(4) * 0.5", "float32[::1]"),
        ("torch.arange(4) / torch.arange(4)", "float32[::1]"),
        ("torch.ones(4, dtype=torch.half) + torch.arange(4)", "float16[::1]"),
        ("torch.from_numpy(np.ones((2, 2))).cuda().t()", "float64[::1, :]"),
        ("torch.randint(0, 9, (4,)).to(torch.int32).unsqueeze(0)", "int32[:, ::1]"),
        ("torch.empty_like(torch.rand(2, 2).double()).size(0)", "int64"),
        ("torch.ones(4).to(io.read())", None),
    ],
)
def test_the_type_that_a_launch_would_pass(expression, spelled):
    assert Kind.of(read(expression)).spell() == spelled
