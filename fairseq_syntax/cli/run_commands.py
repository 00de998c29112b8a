"""Whole experiments from a recipe."""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fairseq_syntax.cli.arguments import Commands, add_command, positive
from fairseq_syntax.cli.output import print_table


def register(commands: Commands) -> None:
    parser = add_command(commands, "demo", demo)
    parser.add_argument(
        "--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo"
    )
    _add_run_options(parser)

    parser = add_command(commands, "run", run)
    parser.add_argument("recipe", metavar="RECIPE", help="a YAML file, or a name that `recipes` lists")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    _add_run_options(parser)

    parser = add_command(commands, "recipes", recipes)
    parser.add_argument("name", nargs="?", help="print this recipe, to start your own from")

    add_command(commands, "user-dir", user_dir)


def _add_run_options(parser: ArgumentParser) -> None:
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


def demo(args: Namespace) -> None:
    """Train and score the three systems on a small synthetic sample, with no download."""
    from fairseq_syntax.recipes.loading import shipped_recipes

    args.recipe = str(shipped_recipes()["demo"])
    run(args)


def run(args: Namespace) -> None:
    """Go from raw text to trained systems, scores and a report. Run it again to resume."""
    from fairseq_syntax.cli.progress import RunProgress
    from fairseq_syntax.report.tables import closing_tables
    from fairseq_syntax.runner.steps import Ledger
    from fairseq_syntax.study.run import RunOptions, run_study

    options = RunOptions(args.out, args.data_dir, args.jobs, args.launcher, args.data_only)
    with RunProgress(Ledger(args.out)) as progress:
        results = run_study(args.recipe, args.set, options, progress)
    if results is None:
        print(f"The data is ready in {args.out}")
        return
    for table in closing_tables(results):
        print(f"\n{table.title}")
        print_table(table.header, table.rows)
        if table.note:
            print(table.note)
    print(f"\nResults: {args.out / 'results.json'}\nReport:  {args.out / 'report.html'}")


def recipes(args: Namespace) -> None:
    """List the shipped recipes, or print one."""
    from fairseq_syntax.recipes.documents import read_document
    from fairseq_syntax.recipes.loading import find_recipe, shipped_recipes

    if args.name:
        print(find_recipe(args.name).read_text(encoding="utf-8"), end="")
        return
    for name, path in shipped_recipes().items():
        print(f"{name:<22}{read_document(path).data['description']}")


def user_dir(_: Namespace) -> None:
    """Print the path to give to fairseq's --user-dir."""
    print(Path(__file__).resolve().parents[1])
