"""Each page's Python blocks and ``$ skdiverse`` lines run, in order, in one folder."""

import re
import shlex
from pathlib import Path

import pytest

from skdiverse.cli import main
from tests.curation.conftest import tiny_clip  # noqa: F401
from tests.manual_inputs import INPUTS

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"(?<!<!-- not run -->\n)^```(python|console)\n(.*?)^```", re.DOTALL | re.M)
TEXTS = {page: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("doc/*.md")]}


def commands(block):
    """The arguments of each call of skdiverse."""
    for line in re.findall(r"^\$ (.*)", block.replace("\\\n", ""), re.M):
        for command in line.split("&&"):
            program, *arguments = shlex.split(command, comments=True)
            if program == "skdiverse":
                yield arguments


@pytest.mark.parametrize(
    "page", sorted(page for page in TEXTS if BLOCK.search(TEXTS[page])), ids=lambda page: page.name
)
def test_snippets_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = TEXTS[page], {"__name__": "__main__"}
    if page.name in INPUTS:
        names |= INPUTS[page.name](request, text) or {}
    for block in BLOCK.finditer(text):
        if block[1] == "python":
            padding = "\n" * text.count("\n", 0, block.start(2))  # so that tracebacks name the line
            exec(compile(padding + block[2], str(page), "exec"), names)
        else:
            for arguments in commands(block[2]):
                assert main(arguments) == 0, shlex.join(arguments)


def test_no_command_hides_in_a_block_that_is_not_run():
    assert [
        page.name for page in TEXTS if re.search(r"^skdiverse \w+ .*-o ", TEXTS[page], re.M)
    ] == []
