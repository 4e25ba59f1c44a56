"""Values that are known only at run time: defaults, assumptions and `assume` comments."""

import pytest

from kernelsight.engine.report import Stage
from kernelsight.model.text import apply_edits
from support.checking import clean
from support.planning import HEAD, planned

USES_SIZE = '@cuda.jit("void(float32[::1])")\ndef k(a):\n    for i in range(SIZE):\n        a[i] = 0\n'
DEFAULTS = {
    "the environment": 'SIZE = int(os.environ.get("SIZE", "12"))',
    "a settings file": 'SIZE = 2 * json.load(open("s.json")).get("half", 6)',
    "an option": 'p = argparse.ArgumentParser()\np.add_argument("--n", default=12)\nSIZE = p.parse_args().n',
    "the first value": 'SIZE = 12\nSIZE = json.load(open("s.json"))["size"]',
    "a branch": 'SIZE = 12 if os.path.exists("small") else 99',
}


@pytest.mark.parametrize("name", DEFAULTS)
def test_the_default_that_the_source_gives(tmp_path, name):
    (kernel,) = planned(tmp_path, {"k.py": f"{DEFAULTS[name]}\n{USES_SIZE}"})
    assert (kernel.reason, kernel.value_source) == (None, "likely")
    assert "`SIZE` = 12" in kernel.notes[0]


@pytest.mark.parametrize("placeholder", ["None", "0"])
def test_a_placeholder_is_no_default(tmp_path, placeholder):
    text = f"SIZE = {placeholder}\ndef load(n):\n    global SIZE\n    SIZE = n\n{USES_SIZE}"
    (kernel,) = planned(tmp_path, {"k.py": text})
    assert (kernel.value_source, kernel.notes) == (
        "assumed",
        ("Not known without running the program, and assumed: `SIZE` = 32.",),
    )


SIZES = """\
def make(states):
    {comment}
    rows = 64 // states
    if states == 1:
        width = 1
    else:
        width = 2 * states
    extra = 0 if states < 4 else 3

    @cuda.jit("void(float32[::1])")
    def k(a):
        tile = cuda.shared.array((rows, width), np.float32)
        tile[cuda.threadIdx.x // states, cuda.threadIdx.x % states] = a[extra]
        cuda.syncthreads()
        a[cuda.threadIdx.x] = tile[0, cuda.threadIdx.x % width]
"""


@pytest.mark.parametrize(("comment", "source"), [("", "assumed"), ("# kernelsight: assume states = 8", "likely")])
def test_sizes_agree_with_the_value_that_they_come_from(checker, comment, source):
    kernel = checker.kernel("k.py", HEAD + SIZES.format(comment=comment))
    assert (kernel.value_source, kernel.binary.resources.shared) == (source, 512)
    assert "`states` = " in kernel.notes[0]


FACTORY = """
    def make(plan, real):
        tile, gain, column = plan["tile"], plan["gain"], plan["column"]
        weights, mirrored = np.load(plan["path"]), plan["mirrored"]
        padded = tile + 1

        @cuda.jit("void(float32[:, ::1])")
        def k(a):
            row = cuda.shared.array(padded, real)
            i = cuda.threadIdx.x
            row[i] = a[i, column] * gain + a[i, 1]
            a[i, 2] = weights[i, 2]
            cuda.syncthreads()
            if mirrored:
                a[i, column] = row[tile - i]
        return k
    """


def test_values_are_made_up_by_their_use_and_the_action_pins_them(checker):
    report = checker.report("k.py", HEAD + clean(FACTORY))
    ((subject,), findings) = report.subjects, report.findings
    assert (subject.kernel.value_source, subject.kernel.binary.resources.shared) == ("assumed", 33 * 4)
    assert findings and all(not each.serious and each.message.endswith("(With assumed values.)") for each in findings)

    (pin,) = subject.pins
    text = apply_edits(pin.edits)[report.source.path].text
    for line in ("real = np.float32", "tile = 32", "column = 0", "mirrored = True", "gain = 0.3"):
        assert f"    # kernelsight: assume {line}\n" in text
    (pinned,) = checker.report("k.py", text, until=Stage.COMPILED).subjects
    assert (pinned.kernel.value_source, pinned.pins) == ("likely", ())
    assert pinned.kernel.binary.digest == subject.kernel.binary.digest


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_comment_reaches_what_is_computed_from_its_value(checker, newline):
    text = HEAD + clean(FACTORY).replace("    padded =", "    # kernelsight: assume tile = 63\n    padded =")
    kernel = checker.kernel("k.py", text.replace("\n", newline).encode())
    assert kernel.binary.resources.shared == 64 * 4
    assert kernel.notes[0] == "As a comment assumes: `tile` = 63."


def test_a_comment_holds_in_its_own_function_and_yields_to_the_source(tmp_path):
    text = f"""
# kernelsight: assume SIZE = 5
SIZE = 3
{USES_SIZE}
def first(n):
    # kernelsight: assume n = 7
    return cuda.jit(lambda a: None)

def second(n):
    @cuda.jit
    def other(a):
        a[0] = a[n]
"""
    assert [(each.name, each.value_source) for each in planned(tmp_path, {"k.py": text})] == [
        ("k", "known"),
        ("other", "assumed"),
    ]


def test_a_function_is_not_made_up_and_its_reason_gives_the_way_out(checker):
    text = """
        from numba import cuda

        @cuda.jit(device=True)
        def spring(x):
            return -x

        def make(force):
            @cuda.jit
            def k(a):
                a[0] = force(a[1])
        """
    reason = checker.kernel("k.py", text).reason
    assert "(k.py, line 10); give it with `# kernelsight: assume force = ...`" in reason
    assert checker.kernel("k.py", clean(text) + "# kernelsight: assume force = spring\n").binary


def test_each_function_that_a_condition_may_choose_is_compiled(checker):
    text = """
        import math
        from numba import cuda, njit

        def make(smooth):
            def hard(x):
                return abs(x)
            def soft(x):
                return math.tanh(x)
            shape = njit(soft if smooth else hard)

            @cuda.jit("void(float32[::1])")
            def k(a):
                a[0] = shape(a[1])
        """
    soft, hard = checker.report("k.py", text, until=Stage.COMPILED).kernels
    assert "`soft`" in soft.notes[0] and "`hard`" in hard.notes[0]
    assert soft.binary.instructions > hard.binary.instructions


def test_errors_that_nothing_assumed_could_mend(checker):
    checker.marked(
        "k.py",
        """
        import json
        from numba import cuda
        GAIN = json.load(open("s.json"))

        @cuda.jit
        def misspelt(a):
            a[0] = a[1] * GAIN + offset
        #                        ^^^^^^ compile-error

        @cuda.jit
        def no_such_attribute(a):
            a[cuda.thredIdx.x] = 0
        #     ^^^^^^^^^^^^^ compile-error

        @cuda.jit
        def other_types_might(a):
            a[0] = a[0].nothing(1)

        # kernelsight: assume GAIN 2
        #                     ^^^^^^ compile-error
        """,
        until=Stage.COMPILED,
    )


def test_a_name_that_code_which_is_not_read_may_define_is_no_error(checker):
    text = "from numba import cuda\nglobals().update(load())\n@cuda.jit\ndef k(a):\n    a[0] = offset\n"
    report = checker.report("k.py", text, until=Stage.COMPILED)
    assert not report.findings
    assert report.kernels[0].value_source == "assumed"
