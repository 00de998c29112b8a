"""Every shipped recipe, scaled down, on stand-in files in the real formats."""

import gzip
import json
from itertools import islice

import pytest

from fairseq_syntax.pipeline.loading import load_recipe, shipped_recipes
from fairseq_syntax.pipeline.sample import sentences
from fairseq_syntax.pipeline.sources import public_files
from fairseq_syntax.trees.conll import format_tree
from tests.support import SCALED_DOWN, SCALED_DOWN_PARSER


def sgml(kind, versions):
    documents = [
        f'<DOC docid="d{start}" sysid={name}>\n'
        + "".join(
            f"<seg id={number}> {text} </seg>\n" for number, text in enumerate(texts[start : start + 2], 1)
        )
        + "</DOC>\n"
        for name, texts in versions.items()
        for start in ((0, 2) if kind == "srcset" else (2, 0))
    ]
    return f"<{kind} setid=mt srclang=Chinese>\n{''.join(documents)}</{kind}>\n"


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder, stream = tmp_path_factory.mktemp("stand-ins"), sentences(11)

    def save(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    def pairs(count):
        return [("".join(tree.words), english) for tree, english in islice(stream, count)]

    def treebank(count):
        return "".join(format_tree(tree) for tree, _ in islice(stream, count))

    for name in public_files():
        rows = (
            "".join(f"{en}\t{zh}\tcredit\n" for zh, en in pairs(200))
            if name.startswith("parallel")
            else treebank(80)
        )
        save(f"{name}.gz", gzip.compress(rows.encode()))
    for side, texts in zip(("zh", "en"), zip(*pairs(100), strict=True), strict=True):
        save(f"ldc/train.{side}", "\r\n".join(texts).encode("gb18030"))
    for year in range(2, 7):
        source, english = zip(*pairs(4), strict=True)
        references = {
            f"E{n}": [text.replace(" the ", word) for text in english]
            for n, word in enumerate([" the ", " a ", " THE ", " R&D "])
        }
        save(f"nist/nist0{year}.src.sgm", sgml("srcset", {"source": source}).encode("gb18030"))
        save(f"nist/nist0{year}.ref.sgm", sgml("refset", references).encode("gb18030"))
    for split in ("train", "dev", "test"):
        # CoNLL-X in eight columns, partly annotated.
        save(
            f"codt/{split}.conll", treebank(30).replace("\t_\t_\n", "\n").replace("\t3\t", "\t-1\t").encode()
        )
    return folder


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """One folder for all, so that each recipe does only what no earlier one did."""
    return tmp_path_factory.mktemp("shipped")


def run(cli, name, stand_ins, out, *extra):
    recipe = load_recipe(name)[0]
    changes = [
        *SCALED_DOWN * bool(recipe.systems),
        *SCALED_DOWN_PARSER * bool(recipe.parser),
        "seeds=1",
        *extra,
    ]
    done = cli("run", name, "--data-dir", stand_ins, "--out", out, "--jobs", 2, "--set", *changes)
    assert done.code == 0, done.err
    return recipe, json.loads((out / "results.json").read_text())


def test_ldc_nist(cli, stand_ins, tmp_path):
    recipe, results = run(cli, "ldc-nist", stand_ins, tmp_path)
    expected = [(system, f"nist0{year}") for system in recipe.systems for year in range(3, 7)]
    assert [(found["system"], found["test_set"]) for found in results["runs"]] == expected
    assert all(found["signature"].startswith("nrefs:4|case:lc") for found in results["runs"])
    assert results["systems"][0]["bleu"] == pytest.approx(
        sum(found["bleu"] for found in results["runs"][:4]) / 4
    )
    assert "Learning to parse" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "tables/bleu.csv").read_text().startswith("System,nist03,nist04,nist05,nist06,Mean\n")


@pytest.mark.parametrize("name", sorted(set(shipped_recipes()) - {"demo", "ldc-nist"}))
def test_the_others(cli, stand_ins, out, name):
    small = ["corpus.hold_out={valid: 4, test: 4}", "source.segmenter=rjieba"] * (name != "gsd-parser")
    recipe, results = run(cli, name, stand_ins, out, *small)
    assert [found["system"] for found in results["runs"]] == list(recipe.systems)
    assert bool(results["parser"] and results["parser"]["parsing"]) == bool(recipe.parser)
    for model in results["models"]:
        schemes = {scheme for _, scheme in recipe.trees_of(model["system"], {})}
        assert {found["scheme"] for found in model["parsing"]} == schemes
    variants = {system["system"]: system["variant"] for system in results["systems"]}
    assert all(variants[found["system"]] == variants[found["against"]] for found in results["comparisons"])
    assert len(results["comparisons"]) >= len(recipe.systems) - len(set(variants.values()))
    sizes = {model["system"]: model["parameters"] for model in results["models"]}
    if "wide-baseline" in sizes:
        assert sizes["baseline"] < sizes["wide-baseline"] == pytest.approx(sizes["stack-hidden"], rel=0.005)
