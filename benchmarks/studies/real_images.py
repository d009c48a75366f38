"""Embed, select and report on real image files, with the commands that a user types.

    python -m benchmarks.studies.real_images t10k-images-idx3-ubyte.gz FOLDER

The images are Fashion-MNIST (Zalando Research; Debian's dataset-fashion-mnist has the file) and
the pictures that scikit-image and scikit-learn ship.
"""

import argparse
import gzip
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import skimage
from PIL import Image
from sklearn.datasets import load_sample_images

COMMANDS = [
    "embed photos -o pool --model facebook/dinov2-small",
    "select pool -n 40 --method k-center --seed 0 -o picks.csv --copy-images chosen",
    "report pool picks.csv -o report.html",
]


def write_photos(folder, fashion, n):
    shutil.copytree(skimage.data_dir, folder / "scikit-image", dirs_exist_ok=True)
    for name in load_sample_images().filenames:
        shutil.copy(name, folder)
    pixels = np.frombuffer(gzip.decompress(fashion.read_bytes()), np.uint8, offset=16)
    (folder / "fashion").mkdir(exist_ok=True)
    for i, image in enumerate(pixels.reshape(-1, 28, 28)[:n]):
        Image.fromarray(image).save(folder / "fashion" / f"{i:05}.png")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fashion", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-n", type=int, default=600, help="Fashion-MNIST images")
    args = parser.parse_args()
    write_photos(args.folder / "photos", args.fashion, args.n)
    shutil.rmtree(args.folder / "chosen", ignore_errors=True)
    for command in COMMANDS:
        print(f"$ skdiverse {command}", flush=True)
        words = [sys.executable, "-m", "skdiverse", *command.split()]
        subprocess.run(words, cwd=args.folder, check=True)
    n_thumbnails = (args.folder / "report.html").read_text("utf-8").count("data:image/jpeg")
    n_copies = len(list((args.folder / "chosen").iterdir()))
    print(f"{n_copies} images were copied, and the report has {n_thumbnails} thumbnails.")
    if n_copies != 40 or not n_thumbnails:
        sys.exit(1)


if __name__ == "__main__":
    main()
