"""The commands. Each imports what it needs when it runs, so that the others start quickly."""

from __future__ import annotations

import asyncio
import json
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from kernelsight.cli import install, measure, record
from kernelsight.cli.logs import Level, start_logging

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

record.register(app)
measure.register(app)
install.register(app)


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"
    MARKDOWN = "markdown"


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"
    MARKDOWN = "markdown"


_Arch = Annotated[str | None, typer.Option(help="Compile for these, such as sm_90 or sm_80,sm_90, not the local GPU.")]
_Python = Annotated[str | None, typer.Option(help="The interpreter whose numba and CuPy are used.")]
_Flags = Annotated[list[str] | None, typer.Option(help="A flag for CUDA C++, as in --flag=-Iinclude. May repeat.")]
_Kernels = Annotated[
    list[str] | None, typer.Option(metavar="NAME", help="Only the kernels of this name, or pattern. May repeat.")
]


def _show_version(asked: bool) -> None:
    if asked:
        print("kernelsight", version("kernelsight"))
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
    log_level: Annotated[
        Level,
        typer.Option(
            envvar="KERNELSIGHT_LOG", help="With info, say why something is silent. With debug, list each compile too."
        ),
    ] = Level.WARNING,
) -> None:
    """See what the compiler made of your GPU kernels."""
    start_logging(log_level)


@app.command()
def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files, or folders to search.")],
    arch: _Arch = None,
    output: Annotated[Format, typer.Option("--format", help="How to print the report.")] = Format.TEXT,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="RULE", help="Apply this rule's verified fixes. May repeat.")
    ] = None,
    diff: Annotated[bool, typer.Option("--diff", help="Print the fixes instead of applying them.")] = False,
    python: _Python = None,
    flag: _Flags = None,
    no_fixes: Annotated[
        bool, typer.Option("--no-fixes", help="Report findings without verifying their fixes.")
    ] = False,
    kernel: _Kernels = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print findings, and not each kernel's figures.")] = False,
    baseline: Annotated[
        Path | None, typer.Option(metavar="REPORT.json", help="Fail only on what is worse than in this JSON report.")
    ] = None,
    force_exclude: Annotated[
        bool, typer.Option("--force-exclude", help="Apply the setting `exclude` to the paths named too.")
    ] = False,
) -> None:
    """Compile the kernels in some files, and report on them.

    Exits 0 with no error or warning, 1 with any, and 2 if it could not do its job.
    """
    from kernelsight.cli.check import Selection, run
    from kernelsight.cli.running import collect_garbage_rarely

    collect_garbage_rarely()
    overrides = {"arch": arch, "python": python, "flags": flag}
    selection = Selection(tuple(kernel or ()), quiet, baseline, force_exclude)
    raise typer.Exit(asyncio.run(run(paths, overrides, output.value, fix or [], diff, not no_fixes, selection)))


@app.command()
def diff(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[REVISION] [PATH...]",
            help="By default HEAD, and the whole repository. `main...` is where HEAD left main.",
        ),
    ] = None,
    arch: _Arch = None,
    output: Annotated[DiffFormat, typer.Option("--format", help="How to print the report.")] = DiffFormat.TEXT,
    python: _Python = None,
    flag: _Flags = None,
    kernel: _Kernels = None,
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit 1 if a kernel is worse, or has a new error or warning.")
    ] = False,
) -> None:
    """Compare the kernels of the working tree with those of a git revision.

    Exits 0 once it has compared them, and 2 if it could not.
    """
    from kernelsight.cli.diff import run
    from kernelsight.cli.running import collect_garbage_rarely

    collect_garbage_rarely()
    overrides = {"arch": arch, "python": python, "flags": flag}
    raise typer.Exit(asyncio.run(run(arguments or [], overrides, output.value, kernel or [], exit_code)))


@app.command()
def explain(
    rule: Annotated[str | None, typer.Argument(metavar="[RULE]", help="With none, list the rules.")] = None,
) -> None:
    """Print a rule's page of the manual."""
    from kernelsight.rules.registry import NAMES, page, summary

    if rule is None:
        print(*(f"{name:20} {summary(name)}" for name in NAMES), sep="\n")
    elif rule in NAMES:
        print(page(rule), end="")
    else:
        raise typer.BadParameter(f"there is no rule `{rule}`; the rules are {', '.join(NAMES)}")


@app.command()
def server(_stdio: Annotated[bool, typer.Option("--stdio", hidden=True)] = True) -> None:
    """Speak the Language Server Protocol over standard input and output."""
    from kernelsight.lsp.server import serve

    serve()


@app.command()
def doctor(
    python: Annotated[str | None, typer.Option(help="The interpreter to try.")] = None,
    arch: Annotated[str | None, typer.Option(help="The target to try, not the local GPU or the project's.")] = None,
    editor: Annotated[
        str, typer.Option(envvar="KERNELSIGHT_EDITOR_SETTINGS", hidden=True, help="The editor's settings, as JSON.")
    ] = "{}",
) -> None:
    """Say what was found, what is missing, and the command that mends it. Exits 1 if anything is missing."""
    from kernelsight.engine.configuration import settings_for
    from kernelsight.engine.doctor import diagnose
    from kernelsight.model.settings import SettingsError
    from kernelsight.model.snapshot import Snapshot

    flags = {name: value for name, value in (("python", python), ("arch", arch)) if value}
    try:
        settings = settings_for(Path.cwd() / "any file", Snapshot(), dict(json.loads(editor)) | flags)
    except (SettingsError, json.JSONDecodeError) as error:
        print(f"{'INVALID':8} {'settings':15} {error}")
        raise typer.Exit(1) from None
    found = asyncio.run(diagnose(settings.python, settings.arch))
    for each in found:
        print(f"{'ok' if each.works else 'MISSING':8} {each.tool:15} {each.text}")
    raise typer.Exit(0 if all(each.works for each in found) else 1)
