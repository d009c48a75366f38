"""``skdiverse curate``: build a multi-participant stimulus set from a study file."""

import argparse
from pathlib import Path

from skdiverse.cli._options import add_jobs, add_progress, shows_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("study", type=Path, help="a TOML file with pool, participants, n_shared and n_unique")
    add("-o", "--output", type=Path, required=True, metavar="PROJECT", help="the project's folder")
    add("--skip-review", action="store_true", help="use images that nobody has reviewed")
    add("--rebuild", action="store_true", help="start again if inputs changed; decisions are kept")
    add("--dry-run", action="store_true", help="only check the study and show its workload")
    add_jobs(parser)
    add_progress(parser)


def run(args: argparse.Namespace) -> None:
    from skdiverse.curation.stimulus_set import StimulusSet

    stimuli = StimulusSet(args.study, args.output, n_jobs=args.jobs, verbose=shows_progress(args))
    print(stimuli.workload, flush=True)
    if not args.dry_run:
        print(stimuli.run(skip_review=args.skip_review, rebuild=args.rebuild))
