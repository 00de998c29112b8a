import gc
import logging
import os
import shutil
import sys
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

from tests.support import ROOT, SHARED, TINY_PARSER, forked, tiny_flags

os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT / "tests/site"), os.getenv("PYTHONPATH")]))
gc.set_threshold(700)  # That is for short processes. This one would gather data workers and open files.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
logging.getLogger().addHandler(logging.NullHandler())


def pytest_configure(config):
    """The other tests compare with results on a CPU."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    config.option.loadscopereorder = False  # xdist would leave the files with a few long tests to the end.


def pytest_collection_modifyitems(items):
    """The quick files come last, so that the workers end together."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def quick_config():
    """Or most of a tiny training, here or in a run's steps, would go to composing its config."""
    from fairseq_syntax.study import preparation

    # One fork server serves all runs of this process, whichever comes first.
    bert = [
        f"transformers.models.{name}.{part}_{name}"
        for name in ("auto", "bert")
        for part in ("modeling", "tokenization")
    ]
    preparation.TEXT_STAGES = preparation.ALL_STAGES = [*preparation.ALL_STAGES, *bert, "tests.quick_steps"]
    if "fairseq" in sys.modules:
        import fairseq_syntax.plugin  # noqa: F401
        from tests.quick_config import prepare

        prepare()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_target_pipeline(monkeypatch):
    """Or the systems of `train` would depend on whether an earlier test had installed a pipeline."""
    monkeypatch.setattr("fairseq_syntax.study.both_sides.installed_pipeline", lambda lang: None)


@pytest.fixture(scope="session", autouse=True)
def quick_fonts():
    """Embedding fonts takes most of a small run's report. `test_results` has the real setting."""
    from fairseq_syntax.report import figures

    figures._STYLE["pdf.use14corefonts"] = True


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Run `fairseq-syntax` in this process."""
    from fairseq_syntax.cli.main import main

    def run(*arguments):
        capfd.readouterr()
        return Outcome(main(list(map(str, arguments))), *capfd.readouterr())

    return run


@pytest.fixture
def unmended(monkeypatch):
    """`translate` leaves a tiny model's loops and cut output as they are, as a run's scoring does."""
    from fairseq_syntax.inference.translator import Translator

    def whole(self, texts, options, *_):
        return self.search_lines(self.reader.prepare(texts), options)

    monkeypatch.setattr(Translator, "_whole", whole)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the public corpora")
    return SHARED


@pytest.fixture(scope="session")
def cases():
    if not (SHARED / "cases").is_dir():
        pytest.skip("needs the worked cases")
    return SHARED / "cases"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A folder with sample text at every stage, and a data-bin with auto trees and two gold schemes."""
    from fairseq_syntax.data.binarize import binarize_trees
    from fairseq_syntax.data.text_store import binarize_text
    from fairseq_syntax.recipes.sample import sentences
    from fairseq_syntax.text.files import count_words
    from fairseq_syntax.text.lines import write_lines
    from fairseq_syntax.text.subwords import learn_subwords, load_subwords
    from fairseq_syntax.trees.conll import write_trees
    from fairseq_syntax.trees.layers import sentence_layers

    folder, langs, stream = tmp_path_factory.mktemp("corpus"), ("zh", "en"), sentences(7)
    splits = {
        split: list(islice(stream, size)) for split, size in [("train", 400), ("valid", 20), ("test", 20)]
    }
    models = {}
    for split, pairs in splits.items():
        write_trees(folder / f"{split}.conllu", (tree for tree, _ in pairs))
        write_lines(folder / f"{split}.raw.zh", ("".join(tree.words) for tree, _ in pairs))
        write_lines(folder / f"{split}.raw.en", (english for _, english in pairs))
        sides = {"zh": [tree.words for tree, _ in pairs], "en": [[*e[:-1].split(), e[-1]] for _, e in pairs]}
        for lang, rows in sides.items():
            write_lines(folder / f"{split}.words.{lang}", map(" ".join, rows))
            if split == "train":
                learn_subwords(
                    count_words([folder / f"train.words.{lang}"]),
                    {"zh": 40, "en": 400}[lang],
                    folder / f"{lang}.codes",
                )
                models[lang] = load_subwords(folder / f"{lang}.codes")
            write_lines(folder / f"{split}.{lang}", (" ".join(models[lang].encode(row)) for row in rows))
    binarize_text(folder / "bin", langs, {s: (folder / f"{s}.zh", folder / f"{s}.en") for s in splits})
    for split, size in [("train", 100), ("valid", 30)]:
        gold = [tree for tree, _ in islice(stream, size)]
        other = [replace(tree, labels=[label.upper() for label in tree.labels]) for tree in gold]
        auto = [tree for tree, _ in splits[split]]
        for scheme, kind, trees in [("ud", "auto", auto), ("ud", "gold", gold), ("other", "gold", other)]:
            binarize_trees(
                folder / "bin",
                langs,
                scheme,
                kind,
                split,
                sentence_layers((t, models["zh"].split(t.words)) for t in trees),
            )
    return folder


@pytest.fixture(scope="session")
def bert(corpus, tmp_path_factory):
    """A folder with a tiny untrained BERT that knows the sample's characters, and reads 16 pieces at once."""
    import torch
    from transformers import BertConfig, BertForMaskedLM, BertTokenizer

    folder, chars = (
        tmp_path_factory.mktemp("bert"),
        set("".join((corpus / "train.raw.zh").read_text().split())),
    )
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(chars)]
    BertTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}).save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 4}
    torch.manual_seed(1)
    BertForMaskedLM(BertConfig(vocab_size=len(pieces), max_position_embeddings=16, **sizes)).save_pretrained(
        folder
    )
    return folder


@pytest.fixture(scope="session")
def data_bin(corpus):
    return corpus / "bin"


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """A function from an architecture to a model folder. Each is trained once, by stock `fairseq-train`."""
    from fairseq_syntax.inference.pack import pack_translator
    from fairseq_syntax.recipes.flags import command_line
    from fairseq_syntax.text.segmenters import Segmenter

    all_workers = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        all_workers = all_workers.parent

    def train(arch):
        with FileLock(all_workers / f"{arch}.lock"):
            if not (all_workers / arch / "model").exists():
                train_into(all_workers / arch, arch)
        return all_workers / arch / "model"

    def train_into(folder, arch):
        folder.mkdir(exist_ok=True)
        # Post-norm, as fairseq's default is: a pre-norm model would hide its broken fast path.
        flags = tiny_flags(
            arch, max_epoch=12, num_workers=0, no_epoch_checkpoints=True, save_interval=12, save_dir=folder
        )
        forked(
            "fairseq-train", corpus / "bin", "--user-dir", "fairseq_syntax", *command_line(flags), cwd=folder
        )
        segmenters, subwords = (
            (Segmenter("zh", "rjieba"), Segmenter("en", "moses")),
            (corpus / "zh.codes", corpus / "en.codes"),
        )
        pack_translator(
            [folder / "checkpoint_last.pt"], corpus / "bin", segmenters, subwords, folder / "model"
        )

    return train


@pytest.fixture(scope="session")
def plain_parser(corpus, tmp_path_factory):
    """The model folder of a biaffine parser with nothing pretrained."""
    from fairseq_syntax.inference.pack import pack_parser
    from fairseq_syntax.recipes.flags import PARSING
    from fairseq_syntax.study.stages.training import train
    from fairseq_syntax.text.segmenters import Segmenter

    folder = tmp_path_factory.mktemp("plain-parser")
    for split in ("train", "valid"):
        shutil.copy(corpus / f"{split}.conllu", folder)
    train(folder, PARSING | TINY_PARSER, folder / "checkpoints")
    pack_parser([folder / "checkpoints/checkpoint_last.pt"], Segmenter("zh", "rjieba"), folder / "model")
    return folder / "model"


@pytest.fixture(scope="session")
def spacy_pipelines(tmp_path_factory):
    """Two packages: `en_tiny` has learnt one sentence by heart, and `en_noparser` only tokenises."""
    import spacy
    from spacy.training import Example

    folder = tmp_path_factory.mktemp("site-packages")
    spacy.util.fix_random_seed(0)
    nlp = spacy.blank("en")
    nlp.to_disk(folder / "en_noparser")
    nlp.add_pipe("parser", config={"min_action_freq": 1})
    gold = {"heads": [1, 1, 1, 4, 4, 4], "deps": ["nsubj", "ROOT", "punct"] * 2}
    examples = [Example.from_dict(nlp.make_doc("Cats sleep. Dogs bark."), gold)]
    optimizer = nlp.initialize(lambda: examples)
    for _ in range(40):
        nlp.update(examples, sgd=optimizer)
    nlp.to_disk(folder / "en_tiny")
    for name in ("en_tiny", "en_noparser"):
        loader = "import spacy\ndef load(**options): return spacy.load(__path__[0], **options)"
        (folder / name / "__init__.py").write_text(loader)
        (record := folder / f"{name}-1.2.dist-info").mkdir()
        (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.2\n")
        (record / "entry_points.txt").write_text(f"[spacy_models]\n{name} = {name}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield
