"""``skdiverse embed``: a folder of images to a pool."""

import argparse
from pathlib import Path

from skdiverse.cli._options import add_jobs, add_progress, shows_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("images", type=Path, help="a folder, searched with its subfolders")
    add("-o", "--output", type=Path, required=True, help="the pool's folder; run again to resume")
    add("--model", help="a Hugging Face name or a local folder (default: CLIP ViT-B/32)")
    add("--no-normalize", action="store_true", help="do not scale rows to unit length")
    add("--device", help="cpu, cuda, cuda:1, mps, ... (default: a GPU if torch sees one)")
    add("--batch-size", type=int, help="images per forward pass (default: 8, on a GPU 64)")
    add_jobs(parser)
    add_progress(parser)


def run(args: argparse.Namespace) -> None:
    from skdiverse.curation.embedding.embedders import DEFAULT_MODEL, ImageEmbedder
    from skdiverse.curation.embedding.folder import embed_folder

    embedder = ImageEmbedder(
        args.model or DEFAULT_MODEL,
        normalize=not args.no_normalize,
        batch_size=args.batch_size,
        device=args.device,
        n_jobs=args.jobs,
        verbose=shows_progress(args),
    )
    summary = embed_folder(args.images, args.output, embedder)
    print(f"Images in {args.output}: {summary.n_rows:,} ({summary.n_new:,} new)")
    if summary.unreadable:
        print(
            f"Unreadable: {len(summary.unreadable):,}, listed in {args.output / 'unreadable.csv'}"
        )
    if summary.n_ignored:
        print(f"Ignored for having no image suffix: {summary.n_ignored:,}")
