"""Time this package against its peers. Run nothing else meanwhile."""

import importlib
import logging
import platform
from argparse import ArgumentParser
from pathlib import Path

import loky

from benchmarks.material import Material
from benchmarks.rounds import Ratio

NAMES = ["training", "decoding", "exporting", "preprocessing", "parsing", "transitions", "methods"]
NAMES += ["phrases", "scale"]


def main() -> None:
    parser = ArgumentParser(prog="benchmark.sh", description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="holds Tatoeba and News Commentary")
    parser.add_argument("--run", type=Path, required=True, help="a finished run of tatoeba-study or tatoeba")
    parser.add_argument("--parsers", type=Path, help="a finished run of gsd-parsers")
    parser.add_argument("--methods", type=Path, help="a run of tatoeba-methods; --data-only will do")
    parser.add_argument("--phrases", type=Path, help="a finished run of gum-parsers")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmark"), help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    args = parser.parse_args()
    logging.getLogger().addHandler(logging.NullHandler())
    material = Material(
        args.data_dir.absolute(),
        args.run.absolute(),
        args.work.absolute(),
        args.rounds,
        args.parsers and args.parsers.absolute(),
        args.methods and args.methods.absolute(),
        args.phrases and args.phrases.absolute(),
    )
    print(f"{describe_machine()}; median (lowest-highest) of {args.rounds} rounds")
    for name in args.only:
        for found in importlib.import_module(f"benchmarks.{name}").measure(material):
            print(describe(found) if isinstance(found, Ratio) else found, flush=True)


def describe_machine() -> str:
    import torch  # Not above, where each contender's process would load it too.

    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{platform.machine()}, {loky.cpu_count()} cores, {gpu}"


def describe(found: Ratio) -> str:
    spread = f"{found.median:.2f}x ({found.low:.2f}-{found.high:.2f})"
    seconds = " / ".join(f"{value:.2f} s" for value in found.seconds)
    return f"{found.work:<60}{spread:<20} of {found.peer:<17} {seconds}"


if __name__ == "__main__":
    main()
