"""Reading and checking recipes. Every refusal comes before any work."""

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes import sources
from fairseq_syntax.recipes.flags import PARSING, parse_flags
from fairseq_syntax.recipes.loading import load_recipe, shipped_recipes
from fairseq_syntax.recipes.sources import resolve_files
from fairseq_syntax.study.system_plan import folder_name
from tests.support import SMALL_RECIPE, command, tiny_flags


@pytest.fixture
def refusal(cli, write, corpus, tmp_path):
    def run(text=SMALL_RECIPE, *assignments):
        options = [f"--set={assignment}" for assignment in assignments]
        done = cli("run", write("r.yaml", text), "--data-dir", corpus, "--out", tmp_path / "out", *options)
        assert done.code == 1
        assert not (tmp_path / "out").exists()
        return done.err

    return run


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        *(
            (
                "decoding:",
                f"treebanks: {{a: {{train: train.conllu, valid: valid.conllu}}}}\n{added}\ndecoding:",
                message,
            )
            for added, message in [
                ("parser: {tune_bert: {max_epoch: 1}}", "line 23: parser: tune_bert needs bert"),
                ("parser: {bert: ./my/old/bert}", "line 23: parser.bert: there is no folder"),
                ("parser: {adapt: {metod: self}}", "parser.adapt.metod: unknown key; the nearest is method"),
                ("parsers: {a: {extends: b}, b: {}}", "parsers.a.extends: there is no earlier parser b"),
                ("parsers: {a: {extend: b}}", "parsers.a.extend: unknown key; the nearest is extends"),
                ("parsers: {parser: {}}", "parsers.parser: this name stands for"),
                ("parsers: {a: {train: {bert: x}}}", "parsers.a.train.bert: a recipe cannot set this flag"),
                ("parsers: {a: {train: {lrr: 1}}}", "parsers.a.train.lrr: unknown key for biaffine_parser"),
            ]
        ),
        ("corpus:", "corpos:", "line 4: corpos: unknown key; the nearest is corpus"),
        (
            "subword_size: 40",
            "subword_sise: 40",
            "line 2: source.subword_sise: unknown key; the nearest is subword_size",
        ),
        ("trees: train", "tree: train", "line 5: corpus.train.0.tree: unknown key; the nearest is trees"),
        (
            "references: test",
            "refs: test",
            "line 8: corpus.tests.news.refs: unknown key; the nearest is references",
        ),
        (
            "subword_size: 40",
            "subword_size: many",
            "line 2: source.subword_size: input should be a valid integer",
        ),
        (
            "max_epoch: 2",
            "max_epochs: 2",
            "line 18: train.max_epochs: unknown key for transformer; the nearest is max_epoch",
        ),
        ("max_epoch: 2", "max_epoch: two", "line 18: train.max_epoch: invalid int value"),
        ("max_epoch: 2", "patience: 2", "training would never end"),
        ("max_epoch: 2", "max_epoch: 2\n  max_epoch: 3", "line 19: max_epoch is given twice"),
        ("max_epoch: 2", "save_dir: /tmp", "train.save_dir: a recipe cannot set this flag"),
        ("lr: 5e-3", "lr: print(1)", "train.lr: brackets may hold plain values only"),
        (
            "share_equal}",
            "share_equals}",
            "line 21: systems.share-equal.arch: there is no transformer_share_equals; "
            "the nearest is transformer_share_equal",
        ),
        (
            "share_equal}",
            "share_equal, shared_layers: 5}",
            "share-equal.shared_layers: --shared-layers must be from 0 to 2",
        ),
        ("share_equal}", "share_equal, min_confidence: 80}", "line 21: systems.share-equal.min_confidence"),
        (
            "share_equal}",
            "share_equal, methods: lisa, lisa_layer: 99}",
            "share-equal.lisa_layer: --lisa-layer",
        ),
        ("decoding:", "grid: {dropout: [0.1, 10]}\ndecoding:", "line 22: grid.dropout: --dropout must be"),
        ("baseline:", "baseline: {arch: }", "line 20: systems.baseline.arch: name an architecture"),
        ("max_epoch: 2", "max_epoch: 2\n  dropout: false", "line 19: train.dropout: invalid float value"),
        ("max_epoch: 2", "max_epoch: 2\n  keep_last_epochs: 1", "keep_last_epochs: decoding.average and"),
        ("max_epoch: 2", "max_epoch: 2\n  no_epoch_checkpoints: true", "need the last 2 checkpoints"),
        (
            "{segmenter: spaces, subword_size: 40}",
            "{lang: ja}",
            "line 2: source: ja is written without spaces",
        ),
        *(
            (
                "decoding:",
                f'description: "{escape}"\ndecoding:',
                "line 22: an escape here stands for no character",
            )
            for escape in (r"\U99999999", r"\U00110000", r"\ud800", r"\0")
        ),
        ("share_equal}", "share_equal, tree_source: gold}", "no gold trees"),
        (
            "share_equal}",
            "share_equal, methods: [gcn, lsia]}",
            "share-equal.methods: there is no method lsia, only",
        ),
        ("share_equal}", "share_equal, methods: gcn}", "this system runs a parser"),
        ("share_equal}", "share_equal, methods: gcn, tree_source: gold}", "use --tree-source auto"),
        (
            "share_equal}",
            "share_equal, extends: basline}",
            "no earlier system basline; the nearest is baseline",
        ),
        ("share_equal}", "share_equal, schemes: sud}", "no auto trees of sud; the nearest is ud"),
        ("share_equal}", "share_equal, grid: {lr: [1, 2]}}", "2 trials against 1 for baseline"),
        (", trees: train.conllu", "", "automatic trees need a parser"),
        ("valid.words.en", "absent.en", "line 6: corpus.valid.references.0: there is no file"),
        ("baseline:", "baseline: [", "r.yaml, line "),
        ("decoding:", "format_version: 5\ndecoding:", "format version 5"),
        ("decoding:", "extends: r.yaml\ndecoding:", "extends itself"),
        ("decoding:", "a: &a [1, 1]\nb: [*a, *a]\ndecoding:", "line 23: aliases are not accepted"),
        ("decoding:", f"a: {'[' * 5000}\ndecoding:", "nested too deeply"),
        ("decoding:", "# padding\n" * 20_000 + "decoding:", "a recipe is limited to 100,000 characters"),
        (
            "decoding:",
            f"grid: {{lr: {list(range(40))}, dropout: {list(range(40))}}}\ndecoding:",
            "limited to 1000 trainings",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_a_faulty_recipe(refusal, old, new, message):
    assert old in SMALL_RECIPE
    assert message in refusal(SMALL_RECIPE.replace(old, new, 1))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("seed=3", "--set 'seed=3': seed: unknown key; the nearest is seeds"),
        (
            "train.dropuot=0",
            "--set 'train.dropuot=0': train.dropuot: unknown key for transformer; the nearest is dropout",
        ),
        ("seeds", "expected KEY=VALUE"),
        ("train.lr.x=1", "train.lr is a single value"),
        ("systems.baselin=null", "no systems.baselin to remove"),
        ("encoding=gb99", "unknown encoding"),
    ],
)
def test_a_faulty_assignment(refusal, assignment, message):
    assert message in refusal(SMALL_RECIPE, assignment)


def test_an_lstm_takes_no_encoder(refusal, bert):
    message = refusal(
        SMALL_RECIPE, "train={max_epoch: 1, max_tokens: 99}", f"encoder={bert}", "systems={a: {arch: lstm}}"
    )
    assert "systems.a: encoder needs a Transformer" in message


def test_an_lstm_learns_no_target_syntax(refusal):
    systems = "systems={a: {arch: lstm, target_syntax: control}}"
    message = refusal(SMALL_RECIPE, "train={max_epoch: 1, max_tokens: 99}", systems)
    assert "systems.a: target_syntax needs a Transformer" in message


def test_an_lstm_cannot_be_widened(refusal):
    systems = "systems={a: {arch: lstm, match_parameters: b}, b: {arch: lstm_share_equal}}"
    message = refusal(SMALL_RECIPE, "train={max_epoch: 1, max_tokens: 99}", systems)
    assert "systems.a.match_parameters: this widens a Transformer's" in message


@pytest.mark.parametrize("flag", ["left_pad_source", "left_pad_target", "share_all_embeddings"])
@pytest.mark.parametrize("value", [True, False])
def test_a_switch_gets_the_value_that_the_recipe_gives(flag, value):
    assert getattr(parse_flags(tiny_flags("transformer", **{flag: value})), flag) is value


def test_a_flag_that_takes_true_or_false_gets_it():
    assert parse_flags(tiny_flags("lstm", decoder_attention=False)).decoder_attention == "False"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("{tsv: mine.tsv}", {"tsv": Path("mine.tsv")}),
        ("{jsonl: mine.jsonl, keys: [a, b]}", {"jsonl": Path("mine.jsonl"), "keys": ("a", "b")}),
        ("{source: a, target: b, tsv: null}", {"source": Path("a"), "target": Path("b")}),
    ],
)
def test_new_files_inherit_nothing_from_those_they_replace(write, files, expected):
    recipe = load_recipe(str(write("r.yaml", f"extends: tatoeba\ncorpus: {{train: {files}}}")))[0]
    assert recipe.corpus.train[0].model_dump(exclude_unset=True) == expected
    assert recipe.corpus.hold_out == {"valid": 1000, "test": 2000}


@pytest.mark.parametrize(
    ("opening", "words"),
    [("", "LED 灯"), ("format_version: 2", "LED 灯"), ("format_version: 1", "Ｌ Ｅ Ｄ 灯")],
)
def test_full_width_letters_split_by_the_recipes_version(write, opening, words):
    recipe = load_recipe(str(write("r.yaml", f"{opening}\nextends: tatoeba\nsource: {{segmenter: rjieba}}")))[
        0
    ]
    assert " ".join(recipe.source.text().split("ＬＥＤ灯")) == words


def test_a_recipe_saved_on_windows_reads_the_same(write):
    clean = load_recipe(str(write("a.yaml", SMALL_RECIPE)))[0]
    assert load_recipe(str(write("b.yaml", "\ufeff" + SMALL_RECIPE.replace("\n", "\r\n"))))[0] == clean
    assert clean.train["lr"] == 0.005


def test_extending_merges_and_paths_start_at_the_file_that_names_them(write, tmp_path):
    write("base/base.yaml", SMALL_RECIPE)
    child = write(
        "child.yaml", "extends: base/base.yaml\ntrain: {lr: 1}\nsystems: {no: }\ncorpus: {valid: {source: v}}"
    )
    recipe, document = load_recipe(
        str(child), ["train.max_tokens=null", "train.max-update=7", "target.lang=no"]
    )
    assert (recipe.train["lr"], recipe.train["max_epoch"], recipe.train["max_update"]) == (1, 2, 7)
    assert "max_tokens" not in recipe.train
    assert (list(recipe.systems), recipe.target.lang) == (["no"], "no")
    valid = resolve_files(recipe, lambda path, key: document.origin_of(key).folder / path).corpus.valid
    assert (valid.source, valid.references) == (tmp_path / "v", [tmp_path / "base/valid.words.en"])


def test_any_system_name_gets_a_folder_of_its_own():
    names = ["..", "a/b", "a-b", "<script>", "=1+1", "基线", "句法", "-x", "${x}", "share-equal"]
    folders = [folder_name(name) for name in names]
    assert len(set(folders)) == len(names)
    assert all(folder.isascii() and folder[0].isalnum() and "/" not in folder for folder in folders)
    assert folders[-1] == "share-equal"


@pytest.mark.parametrize("name", sorted(set(shipped_recipes()) - {"ldc-nist"}))
def test_a_shipped_recipe_needs_no_file_from_the_user(name):
    recipe, document = load_recipe(name)
    assert resolve_files(recipe, sources.Sources(document, None).find).description


def test_the_pinned_hashes_are_those_of_the_public_files(shared):
    if not (shared / "data/MANIFEST.tsv").is_file():
        pytest.skip("needs the list of the public files' hashes")
    manifest = [line.split("\t") for line in (shared / "data/MANIFEST.tsv").read_text().splitlines()]
    pinned = {
        row[0].removesuffix(".gz"): [f"https://raw.githubusercontent.com/{'/'.join(row[1:4])}", row[4]]
        for row in manifest
    }
    assert sources.public_files() == {name: pinned[name] for name in sources.public_files()}


def test_a_download_is_checked_by_its_hash_and_kept(write, tmp_path, monkeypatch):
    served = write("site/pairs.txt", "好\tgood\n")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, digest = (
        f"http://127.0.0.1:{server.server_port}/pairs.txt",
        hashlib.sha256(served.read_bytes()).hexdigest(),
    )
    monkeypatch.setattr(
        sources, "REGISTRY", write("registry", f"a/right\t{url}\t{digest}\na/wrong\t{url}\t{'0' * 64}\n")
    )
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert sources.fetch(Path("a/right"), ("tsv",)).read_bytes() == served.read_bytes()
    with pytest.raises(InputError, match="(?s)cannot download.*SHA256.*--data-dir"):
        sources.fetch(Path("a/wrong"), ("tsv",))
    server.shutdown()
    server.server_close()
    assert sources.fetch(Path("a/right"), ("tsv",)).read_bytes() == served.read_bytes()


COMPARE_CONFIGS = """
import sys
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq_syntax.recipes import flags
from tests import quick_config

def configs():
    return [str(convert_namespace_to_omegaconf(flags.parse_flags(case, "我的 'data'"))) for case in cases]

cases = eval(sys.argv[1])
stock = configs()
quick_config.prepare()
print(configs() == stock)
"""


@pytest.mark.slow
def test_the_tests_quick_config_gives_fairseq_the_same_configs():
    cases = [
        tiny_flags("transformer_share_equal", adam_betas=[0.9, 0.9], lr_scheduler="inverse_sqrt"),
        PARSING | {"lr_scheduler": "polynomial_decay", "total_num_update": 5, "parser_arc_dim": 3},
    ]
    assert command("python", "-c", COMPARE_CONFIGS, repr(cases), check=False).stdout == "True\n"


def test_a_recipe_inherits_no_description_and_no_held_out_split_that_it_replaces(write):
    own = "extends: tatoeba\ncorpus:\n  tests: {news: {source: a, references: b}}\n"
    recipe, _ = load_recipe(str(write("r.yaml", own)))
    assert (recipe.description, recipe.corpus.hold_out) == ("", {"valid": 1000})
    recipe, _ = load_recipe(
        str(write("r.yaml", own + "  hold_out: {test: 7}\n  valid: {source: a, references: b}"))
    )
    assert recipe.corpus.hold_out == {"test": 7}
