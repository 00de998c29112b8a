"""Checking the installation and the devices."""

from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING

from fairseq_syntax.cli.arguments import Commands, add_command, add_json
from fairseq_syntax.cli.output import print_json
from fairseq_syntax.errors import InputError

if TYPE_CHECKING:
    from fairseq_syntax.doctor.examination import Result


def register(commands: Commands) -> None:
    parser = add_command(commands, "doctor", doctor)
    add_json(parser)
    parser.add_argument(
        "--speed", action="store_true", help="also time Transformer base against stock fairseq"
    )
    parser.add_argument(
        "--only",
        default="",
        metavar="TEXT",
        help="of the checks that train, run those with TEXT in their name",
    )


def doctor(args: Namespace) -> None:
    """Check that training, resuming, translating and exporting give right results on this machine.

    It trains tiny models on a built-in sample in every precision, on one device and on all, and compares
    their gradients with float32 on the CPU. It needs no data and no download.
    """
    from fairseq_syntax.doctor.examination import Examination
    from fairseq_syntax.doctor.installation import versions

    installed = versions()
    if not args.json:
        print(", ".join(f"{name} {number or 'not installed'}" for name, number in installed.items()) + "\n")
    examination = Examination((lambda _: None) if args.json else _print_result, args.only)
    examination.run(args.speed)

    results = examination.results
    failed = [result.name for result in results if result.status == "fail"]
    if args.json:
        checks = [
            {"name": result.name, "ok": result.status != "fail", **asdict(result)} for result in results
        ]
        gpus = [asdict(gpu) for gpu in examination.gpus]
        print_json({"ok": not failed, "versions": installed, "gpus": gpus, "checks": checks})
    if failed:
        logs = "" if args.json else ". --json gives the log of each"
        raise InputError(f"{len(failed)} of {len(results)} checks failed: {'; '.join(failed)}{logs}")
    if not any(args.only in result.name for result in results):
        raise InputError(f"no check on this machine has {args.only!r} in its name")
    if not args.json:
        skipped = sum(result.status == "skip" for result in results)
        print(f"\n{len(results) - skipped} checks passed, {skipped} skipped, none failed.")


def _print_result(result: "Result") -> None:
    status = "FAIL" if result.status == "fail" else result.status
    print(f"{status}  {result.name}: {result.detail}", flush=True)
    if result.remedy:
        print(f"      remedy: {result.remedy}", flush=True)
