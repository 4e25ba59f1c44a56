"""SARIF, the pre-commit hook and the GitHub Action."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from support.repository import Repository

ROOT = Path(__file__).parents[2]
SCHEMA = ROOT / "node_modules/@microsoft/jest-sarif/lib/schemas/sarif-2.1.0-rtm.5.json"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture
def sarif(repo):
    repo.keep_baseline()
    repo.edit("src/weights.cuh", "WIDTH 4", "WIDTH 150")
    return json.loads(repo.run("check", ".", "--baseline", "../kernels.json", "--format", "sarif", inside="src").stdout)


def test_sarif_has_what_github_requires(repo, sarif):
    (run,) = sarif["runs"]
    rules = run["tool"]["driver"]["rules"]
    for rule in rules:
        assert all(0 < len(rule[name]["text"]) <= 1024 for name in ("shortDescription", "fullDescription"))
        assert rule["help"]["text"]
    files = json.loads((repo.root / "kernels.json").read_text())["files"]
    old, new = run["results"]
    assert old["partialFingerprints"]["primaryLocationLineHash"] == files[0]["findings"][0]["key"]
    assert old["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "src/legacy.cu"}
    assert (old["baselineState"], new["baselineState"], rules[new["ruleIndex"]]["id"]) == (
        "unchanged",
        "new",
        "regression",
    )


@pytest.mark.skipif(not SCHEMA.exists(), reason="the schema comes with `npm install`")
def test_sarif_is_valid(sarif):
    schema = json.loads(SCHEMA.read_bytes())
    assert list(jsonschema.validators.validator_for(schema)(schema).iter_errors(sarif)) == []


def test_the_hook_stops_a_commit_with_a_new_warning(repo, tmp_path):
    hooks = Repository(tmp_path / "hooks", {".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_text()})
    hook = {"id": "kernelsight", "language": "system", "additional_dependencies": []}
    hook["args"] = ["--baseline", "kernels.json"]
    config = {"repos": [{"repo": str(hooks.root), "rev": hooks.commit(), "hooks": [hook]}]}
    repo.write(".pre-commit-config.yaml", yaml.safe_dump(config))
    repo.write("kernelsight.toml", 'arch = "sm_90"\nexclude = ["vendor/"]\n')
    repo.keep_baseline()
    env = os.environ | {"PATH": PATH, "PRE_COMMIT_HOME": str(tmp_path / "home")}
    subprocess.run(["pre-commit", "install"], cwd=repo.root, env=env, check=True, capture_output=True)

    def commit():
        repo.git("add", "--all")
        return subprocess.run(["git", "commit", "-m", "x"], cwd=repo.root, env=env, capture_output=True, text=True)

    repo.edit("src/legacy.cu", "__global__", "// a remark\n__global__")
    repo.write("vendor/broken.cu", "__global__ void broken( {")
    repo.write("tool.py", "print(1)\n")
    assert re.search(r"kernelsight\.+Passed", commit().stderr)
    repo.edit("src/sums.cu", "= kept[k];", "= kept[k] * 0.3;")
    done = commit()
    assert (done.returncode, "warning[float64-promotion]" in done.stderr) == (1, True)


def run_action(folder, inputs, pull_request_base=""):
    """Its step as a runner would start it. Gives the result, and the job's summary."""
    action = yaml.safe_load((ROOT / "action.yml").read_text())
    (step,) = action["runs"]["steps"]
    values = {f"inputs.{name}": inputs.get(name, each["default"]) for name, each in action["inputs"].items()}
    values |= {"inputs.extra": "none", "github.event.pull_request.base.sha": pull_request_base}
    head = subprocess.run(["git", "rev-parse", "HEAD"], cwd=folder, capture_output=True, text=True).stdout.strip()
    summary = folder.parent / "summary.md"
    summary.write_text("")
    env = os.environ | {name: values[text.strip("${} ")] for name, text in step["env"].items()}
    env |= {"PATH": PATH, "GITHUB_ACTION_PATH": str(ROOT), "GITHUB_STEP_SUMMARY": str(summary), "GITHUB_SHA": head}
    env["GITHUB_EVENT_NAME"] = "pull_request" if pull_request_base else "push"
    done = subprocess.run([step["shell"], "-ec", step["run"]], cwd=folder, env=env, capture_output=True, text=True)
    return done, summary.read_text()


def test_the_action_compares_a_shallow_merge_with_its_first_parent(repo, tmp_path):
    repo.keep_baseline()
    stale = repo.commit()
    repo.git("checkout", "--quiet", "-b", "work")
    repo.edit("src/weights.cuh", "WIDTH 4", "WIDTH 150")
    repo.commit()
    repo.git("checkout", "--quiet", "main")
    repo.write("src/other.cu", "__global__ void other(int* a) { *a = 1; }\n")
    repo.commit()
    repo.git("merge", "--quiet", "--no-ff", "--no-edit", "work")
    repo.git("clone", "--quiet", "--depth=1", repo.root.as_uri(), str(clone := tmp_path / "clone"))
    done, summary = run_action(clone, {"paths": "'src'"}, stale)
    assert (done.returncode, done.stdout.count("::"), "**worse** `sums`" in summary) == (1, 2, True), done.stderr
    assert "other" not in summary
    done, summary = run_action(clone, {"paths": "src/legacy.cu", "baseline": "kernels.json"})
    assert (done.returncode, done.stdout, "| `halve` `src/legacy.cu:1` |" in summary) == (0, "", True)
