"""``skdiverse curate``: build a multi-participant stimulus set from a study file."""

import argparse
import sys
from pathlib import Path

from skdiverse.cli._options import add_jobs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, help="a TOML file with pool, participants, n_shared and n_unique")
    add("-o", "--output", type=Path, required=True, metavar="PROJECT", help="the project's folder")
    add("--skip-review", action="store_true", help="use images that nobody has reviewed")
    add("--rebuild", action="store_true", help="start again if inputs changed; decisions are kept")
    add("--dry-run", action="store_true", help="only check the study and show its workload")
    add_jobs(parser)
    add("--quiet", action="store_true", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    from skdiverse.curation.stimulus_set import StimulusSet

    verbose = sys.stderr.isatty() and not args.quiet
    stimuli = StimulusSet(args.study, args.output, n_jobs=args.jobs, verbose=verbose)
    print(stimuli.workload, flush=True)
    if not args.dry_run:
        print(stimuli.run(skip_review=args.skip_review, rebuild=args.rebuild))
