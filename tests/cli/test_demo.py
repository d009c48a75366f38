import subprocess
import sys

import pytest

from skdiverse.cli import main
from skdiverse.selection import STRATEGIES

SMALL = ["demo", "--rows", "1000", "-n", "60"]
WITHOUT_EXTRAS = """
import sys
class NotInstalled:
    def find_spec(name, *_):
        if name in ("matplotlib", "jinja2", "pandas", "pyarrow", "PIL"):
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NotInstalled)
from skdiverse.cli import main
sys.exit(main(sys.argv[1:]))
"""


def effective_dimensionalities(output):
    lines = [line.split() for line in output.splitlines() if " ms " in line]
    return {name: float(ed) for name, _, _, ed, _ in lines}


def test_prints_each_strategy_and_writes_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(SMALL) == 0
    eds = effective_dimensionalities(capsys.readouterr().out)
    assert list(eds) == list(STRATEGIES)
    assert max(eds.values()) == eds["greedy-ed"] > 2 * eds["random"]
    assert "greedy-ed" in (tmp_path / "skdiverse-demo.html").read_text("utf-8")


def test_without_the_plot_extra_a_hint_replaces_the_report(tmp_path):
    command = [sys.executable, "-c", WITHOUT_EXTRAS, *SMALL]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    assert list(effective_dimensionalities(done.stdout)) == list(STRATEGIES)
    assert "'plot' extra" in done.stdout.splitlines()[-1]
    assert not done.stderr and not list(tmp_path.iterdir())


def test_the_report_can_be_left_out(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*SMALL, "--no-report"]) == 0
    assert list(effective_dimensionalities(capsys.readouterr().out)) == list(STRATEGIES)
    assert not list(tmp_path.iterdir())


def test_a_negative_seed_is_named(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([*SMALL, "--seed", "-1"])
    assert "--seed: must be an integer of 0 or more" in capsys.readouterr().err
