"""``skdiverse review``: label or review a project's images in the browser."""

import argparse
import math
from pathlib import Path

_NEW_PROJECT_OPTIONS = ("criterion", "min_side", "nsfw", "duplicate_distance", "seed")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("project", type=Path, help="the project's folder")
    add("--port", type=int, help="default: 8765, or any free port if that is taken")
    add("--no-browser", action="store_true", help="only print the link")
    add("--apply", action="store_true", help="filter the pool: write exclude.csv and filter.json")
    add("--precision", type=float, help="the share of kept images that must be right (0.9)")

    add = parser.add_argument_group("to start labelling a pool").add_argument
    add("--pool", type=Path, help="a pool with image paths, as `skdiverse embed` writes it")
    add("--criterion", help="a yes/no question (default: is it a natural photograph?)")
    add("--min-side", type=int, help="drop images with a shorter side (400); 0 keeps all")
    add("--nsfw", metavar="COLUMN", help="the metadata column that flags images to drop")
    add("--duplicate-distance", type=float, help="drop near copies (0.01); -1 keeps all")
    add("--seed", type=int, help="default: 0")


def run(args: argparse.Namespace) -> None:
    from skdiverse._engine.progress import verbosity
    from skdiverse.curation.labelling.project import LabellingProject
    from skdiverse.curation.labelling.setup import SETTINGS_FILE

    is_new = args.pool is not None and not (args.project / SETTINGS_FILE).exists()
    if not is_new:
        for name in _NEW_PROJECT_OPTIONS + (() if args.apply else ("precision",)):
            if getattr(args, name) is not None:
                raise ValueError(
                    f"--{name.replace('_', '-')} is fixed when a project is started with --pool. "
                    f"To go on with one, run `skdiverse review {args.project}`."
                )
    with verbosity(True):
        if is_new:
            _create(args)
        elif args.pool is not None:
            LabellingProject(args.project, args.pool)  # checks the pool, and notes where it is
        if args.apply:
            _apply(args.project, args.precision)
            return
    from skdiverse.curation.review.server import serve

    serve(args.project, port=args.port, open_browser=not args.no_browser)


def _create(args: argparse.Namespace) -> None:
    from skdiverse.curation import LabellingProject, filter_metadata
    from skdiverse.curation.image_files import check_has_paths
    from skdiverse.datasets import load_pool

    pool = load_pool(args.pool)
    check_has_paths(pool)
    steps = {}
    if args.min_side is not None:
        steps["min_side"] = args.min_side or None
    if args.nsfw is not None:
        steps["nsfw"] = args.nsfw
    if (distance := args.duplicate_distance) is not None:
        steps["duplicate_distance"] = None if distance < 0 else distance
    filtered = filter_metadata(pool, **steps)
    print(filtered)
    if filtered.exclude.all():
        raise ValueError("No image is left to label. For small images, lower --min-side.")
    given = {"criterion": args.criterion, "target_precision": args.precision}
    LabellingProject.create(
        args.pool,
        args.project,
        exclude=filtered.exclude,
        random_state=args.seed or 0,
        **{name: value for name, value in given.items() if value is not None},
    )


def _apply(folder: Path, precision: float | None) -> None:
    from skdiverse._engine.files import write_csv
    from skdiverse.curation import LabellingProject, kept_coverage

    project = LabellingProject(folder)
    exclude = project.exclude_mask(precision)
    write_csv(folder / "exclude.csv", {"row": exclude.nonzero()[0]})
    n_kept = int((~exclude).sum())
    print(f"Kept {n_kept:,} of {len(exclude):,} images; the rest are in {folder / 'exclude.csv'}")
    if not project.is_fully_labelled:
        fitted = project.fit_filter(precision)
        fitted.save(folder / "filter.json")
        print(f"Precision {fitted.precision}\nRecall    {fitted.recall}")
        print(f"For other pools, the filter is in {folder / 'filter.json'}")
    if n_kept > 1 and not math.isnan(share := kept_coverage(project.pool, exclude)):
        print(f"{min(n_kept, 6000):,} kept images cover {share:.2f} of the unfiltered pool")
