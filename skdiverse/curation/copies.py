"""From chosen rows back to a folder of images."""

import shutil
from pathlib import Path
from typing import Any

from skdiverse._engine.files import PathLike, replacing
from skdiverse._engine.threads import parallel_map
from skdiverse.curation.image_files import image_paths
from skdiverse.datasets import load_pool


def copy_images(pool: Any, rows: Any, folder: PathLike) -> list[Path]:
    """Copy the images of some rows into a new folder, which appears whole or not at all.

    A copy is named ``<rank>_<file name>``, with ranks from 0 in the order of ``rows``, so that
    files of the same name in different subfolders cannot overwrite each other.

    Parameters
    ----------
    pool : Pool or path
        Its metadata needs the column ``path``.
    rows : array-like of int
        Positions, such as a selector's ``order_``.
    folder : path
        Must not exist yet, or be empty.

    Returns
    -------
    list of Path
        The copies.

    Examples
    --------
    >>> [copy.name for copy in copy_images("pool/", [412, 7], "chosen/")]  # doctest: +SKIP
    ['0_heron.jpg', '1_bridge.jpg']
    """
    folder = Path(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Copy the images into a new folder.")
    sources = image_paths(load_pool(pool), rows)
    digits = len(str(len(sources) - 1))
    names = [f"{rank:0{digits}}_{source.name}" for rank, source in enumerate(sources)]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with replacing(folder.resolve()) as draft:
        draft.mkdir()
        jobs = [(source, draft / name) for source, name in zip(sources, names, strict=True)]
        list(parallel_map(lambda job: shutil.copyfile(*job), jobs))
    return [folder / name for name in names]
