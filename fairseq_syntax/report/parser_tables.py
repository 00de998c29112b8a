"""The stand-alone parsers' results as tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from fairseq_syntax.report.formats import Table
from fairseq_syntax.report.tables import Results
from fairseq_syntax.trees.projection import DEFAULT_MIN_CONFIDENCE

RELATION_HEADER = ["Relation", "Words", "Precision", "Recall", "F1"]
RELIABILITY_HEADER = ["Calibration error", f"Kept at {DEFAULT_MIN_CONFIDENCE}", "Right among those"]


def relation_cells(relation: Mapping[str, Any]) -> list[str]:
    return [
        relation["relation"],
        str(relation["words"]),
        *(f"{relation[key]:.1f}" for key in ("precision", "recall", "f1")),
    ]


def reliability_cells(calibration: Mapping[str, Any]) -> list[str]:
    right = "" if calibration["kept_right"] is None else f"{calibration['kept_right']:.1f}"
    return [f"{calibration['error']:.3f}", f"{calibration['kept']:.1f}", right]


def treebank_scores(results: Results) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each parser's name with its scores on each test treebank. A stored run may have only UAS and LAS."""
    return (
        (parser["parser"], scores)
        for parser in results["parsers"]
        for scores in parser["parsing"]
        if "relations" in scores
    )


def parsers_table(results: Results) -> Table:
    rows = [
        [name, scores["treebank"], *(f"{scores[key]:.2f}" for key in ("uas", "las", "las_without_subtypes"))]
        for name, scores in treebank_scores(results)
    ]
    header = ["Parser", "Treebank", "UAS", "LAS", "LAS without subtypes"]
    return Table("parsers", "Stand-alone parsers (gold words, with punctuation)", header, rows)


def _confidence_name(calibration: Mapping[str, Any]) -> str:
    name = (
        f"{calibration['confidence']}, calibrated" if calibration["calibrated"] else calibration["confidence"]
    )
    return f"{name} (in use)" if calibration["used"] else name


def calibration_table(results: Results) -> Table:
    rows = [
        [name, scores["treebank"], _confidence_name(calibration), *reliability_cells(calibration)]
        for name, scores in treebank_scores(results)
        for calibration in scores["calibration"]
    ]
    note = (
        "The calibration error is the mean gap between confidence and accuracy, over ten bins. The last two "
        "columns give the percentage of arcs that pass the threshold, and of those that are then right."
    )
    header = ["Parser", "Treebank", "Confidence", *RELIABILITY_HEADER]
    return Table("calibration", "Arc confidences", header, rows, note)


def rounds_table(results: Results) -> Table:
    rows = [
        [
            parser["parser"],
            str(round_scores["round"]),
            str(round_scores["added"]),
            f"{round_scores['valid_uas']:.2f}",
            f"{round_scores['valid_las']:.2f}",
            "kept" if round_scores["round"] == parser["best_round"] else "",
        ]
        for parser in results["parsers"]
        for round_scores in parser.get("rounds", ())
    ]
    header = ["Parser", "Round", "Sentences added", "Validation UAS", "Validation LAS", "Choice"]
    return Table("rounds", "Rounds of adaptation", header, rows)


def relations_table(results: Results) -> Table:
    """The F1 of each relation. Precision and recall are left out, so that the parsers fit side by side."""
    names = [parser["parser"] for parser in results["parsers"]]
    cells: dict[tuple[str, str, str], dict[str, str]] = {}
    for name, scores in treebank_scores(results):
        for relation in scores["relations"]:
            if relation["words"]:
                key = relation["relation"], scores["treebank"], str(relation["words"])
                cells.setdefault(key, {})[name] = f"{relation['f1']:.1f}"
    rows = [[*key, *(row.get(name, "") for name in names)] for key, row in cells.items()]
    note = "An arc counts as right if both its head and its label are right."
    return Table("relations", "F1 by relation", ["Relation", "Treebank", "Words", *names], rows, note)


PARSER_TABLES = parsers_table, rounds_table, calibration_table, relations_table
