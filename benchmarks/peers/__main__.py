"""``python -m benchmarks.peers TOPIC [ARGUMENTS]`` runs us beside the peers, and updates doc/."""

import argparse
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    topics = sorted(page.stem for page in (Path(__file__).parents[2] / "doc/speed").glob("*.md"))
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("topic", choices=topics)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="see TOPIC --help")
    args = parser.parse_args()
    import_module(f"benchmarks.peers.{args.topic}").main(args.arguments)
