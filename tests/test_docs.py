"""The manual's examples run: `$ streamdet` lines of console blocks, then python blocks."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.shared import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def blocks(page, language):
    pattern = rf"^```{language}\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def examples(page):
    """The commands to run, in order."""
    console = "".join(blocks(page, "console")).replace("\\\n", " ")
    lines = re.findall(r"^\$ (streamdet\b.*)", console, re.MULTILINE)
    commands = [["bash", "-o", "pipefail", "-c", line] for line in lines]
    if code := blocks(page, "python"):
        commands.append([sys.executable, "-c", "\n".join(code)])
    return commands


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(CHECKOUT / "flowgraphs", tmp_path / "flowgraphs")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for command in examples(page):
        result = subprocess.run(
            command,
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, f"{command[-1]}\n{result.stderr}"


def test_python_examples_pass_strict_mypy_which_also_catches_mistakes(tmp_path):
    for page in PAGES:
        code = "\n".join(blocks(page, "python"))
        (tmp_path / f"page_{page.stem.replace('-', '_')}.py").write_text(code, encoding="utf-8")
    mistakes = [
        "streamdet.scan('a.cf32', 't.npy', rate=1e6)",
        "streamdet.bursts('a.cf32', 't.npy', max_offset=5e3)",
        "streamdet.Blue(rank=1.5)",
        "streamdet.Detector(streamdet.design([1.0])).flush()[0].snr",
        "streamdet.simulate(snr=3)",
        "streamdet.nothing",
    ]
    (tmp_path / "wrong.py").write_text("\n".join(["import streamdet", *mistakes]))
    # As for an installed package, the insides of streamdet are read and not judged.
    flags = ["--strict", "--follow-imports=silent", "--cache-dir", CHECKOUT / ".mypy_cache/docs"]
    result = subprocess.run(
        [sys.executable, "-m", "mypy", *flags, "."],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(CHECKOUT)},
        capture_output=True,
        text=True,
    )
    errors = set(re.findall(r"^(\S+):(\d+): error", result.stdout, re.MULTILINE))
    assert errors == {("wrong.py", str(2 + n)) for n in range(len(mistakes))}, result.stdout


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in anchors(path), f"{target}#{anchor}"
