"""Whole experiments from a recipe."""

import re
import shlex
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.cli.arguments import (
    Commands,
    add_command,
    add_json,
    add_parser_command,
    parser_command_from,
    positive,
)
from fairseq_syntax.cli.output import print_json, print_table
from fairseq_syntax.evaluation.compounds import COMPOUND_ERROR

if TYPE_CHECKING:
    from fairseq_syntax.recipes.documents import Document


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", demo)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo"
    )
    add_run_options(parser)

    parser = add_command(commands, "run", run)
    parser.add_argument("recipe", metavar="RECIPE", help="a YAML file, or a name that `recipes` lists")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_run_options(parser)

    parser = add_command(commands, "status", status)
    parser.add_argument("out", type=Path, metavar="DIR", help="the --out of a run")
    add_json(parser)

    parser = add_command(commands, "recipes", recipes)
    parser.add_argument("name", nargs="?", help="print this recipe, to start your own from")


def add_run_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir", type=Path, metavar="DIR", help="holds the recipe's files, so none is downloaded"
    )
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="change the recipe, as in train.max_epoch=10",
    )
    parser.add_argument(
        "--systems", nargs="+", default=[], metavar="NAME", help="train only these, as in baseline"
    )
    parser.add_argument(
        "--jobs", type=positive, help="steps at once (default: one for each GPU, or else core)"
    )
    parser.add_argument(
        "--launcher",
        type=shlex.split,
        default=[],
        metavar="COMMAND",
        help="starts each training, as torchrun does",
    )
    parser.add_argument(
        "--data-only", action="store_true", help="stop when the data-bin and its trees are made"
    )
    add_parser_command(parser)
    parser.add_argument(
        "--segment-scorer",
        type=_named_command,
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="prints a score for each line of {hypothesis}, and may read {source} and {reference}",
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan, and the steps to do and to skip"
    )
    parser.add_argument(
        "--redo",
        action="append",
        default=[],
        metavar="SYSTEM",
        help="train this system again, though it is done",
    )


def _named_command(text: str) -> tuple[str, str]:
    name, _, command = text.partition("=")
    if not re.fullmatch(r"\w[\w-]*", name) or not shlex.split(command) or "{hypothesis}" not in command:
        raise ArgumentTypeError("expected NAME=COMMAND, with {hypothesis} in the command")
    if name in ("bleu", "chrf", COMPOUND_ERROR):
        raise ArgumentTypeError(f"{name} is built in: choose another name")
    return name, command


def demo(args: Namespace) -> None:
    """Train and score the three systems on a small synthetic sample, with no download."""
    from fairseq_syntax.recipes.loading import shipped_recipes

    args.recipe = str(shipped_recipes()["demo"])
    run(args)


def run(args: Namespace) -> None:
    """Go from raw text to trained systems, scores and a report. Run it again to resume."""
    from fairseq_syntax.recipes.loading import read_recipe

    run_document(read_recipe(args.recipe), args)


def run_document(document: "Document", args: Namespace, offers_both_sides: bool = False) -> None:
    from fairseq_syntax.cli.progress import RunProgress
    from fairseq_syntax.cli.run_summary import print_outcome, print_plan
    from fairseq_syntax.study.preparation import Preparation, RunOptions
    from fairseq_syntax.study.run import Study

    options = RunOptions(
        args.out,
        args.data_dir,
        args.jobs,
        args.launcher,
        args.data_only,
        args.redo,
        parser_command_from(args),
        dict(args.segment_scorer),
        args.systems,
        args.dry_run,
        offers_both_sides,
    )
    study = Study(Preparation(document, args.set, options))
    if study.planned:
        print_plan(study.planned)
    if args.dry_run:
        reasons = study.dry_run()
        rows = [
            [step.title, "do" if reason else "skip", reason or "done"] for step, reason in reasons.items()
        ]
        print_table(["Step", "", "Why"], rows)
        print(f"{sum(map(bool, reasons.values()))} of {len(reasons)} steps to do.")
        return
    with RunProgress(args.out) as progress:
        outcome = study.run(progress)
    print_outcome(outcome, args.out)


def status(args: Namespace) -> None:
    """Show what a run has done and is doing, its validation scores so far, and the time left."""
    from fairseq_syntax.cli.progress import duration
    from fairseq_syntax.study.status import describe_run

    found = describe_run(args.out)
    if args.json:
        print_json(found)
        return
    state = "running" if found["active"] else "finished" if found["done"] == found["total"] else "stopped"
    print(f"{found['done']} of {found['total']} steps are done. The run is {state}.")
    for title in found["failed"]:
        print(f"Failed: {title}")
    if found["running"]:
        rows = [
            [
                step["title"],
                duration(step["seconds"]),
                f"{step['share']:.0%}" if "share" in step else "",
                str(step.get("validation", {}).get("loss", "")),
            ]
            for step in found["running"]
        ]
        print_table(["Running", "For", "Done", "Validation loss"], rows)
    if found["validation"]:
        rows = [[model["model"], f"{model['valid_bleu']:.2f}"] for model in found["validation"]]
        print_table(["Model", "Validation BLEU"], rows)
    if found["seconds_left"]:
        print(f"Training has about {duration(found['seconds_left'])} left.")


def recipes(args: Namespace) -> None:
    """List the recipes to start from, or print any shipped one."""
    from fairseq_syntax.recipes.documents import read_document
    from fairseq_syntax.recipes.loading import STARTING_RECIPES, find_recipe, shipped_recipes

    if args.name:
        print(find_recipe(args.name).read_text(encoding="utf-8"), end="")
        return
    for name in STARTING_RECIPES:
        print(f"{name:<18}{read_document(shipped_recipes()[name]).data['description']}")
