"""Small models and commands that many tests need."""

import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

from hypothesis import strategies as st

from fairseq_syntax.trees.constituency import PhraseTree, Span
from fairseq_syntax.trees.tree import Tree

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
BIN = Path(sys.executable).parent
# `fairseq-syntax` in a new process, whose steps start as quickly as those of `cli`.
QUICK_MAIN = [
    sys.executable,
    "-c",
    "from fairseq_syntax.cli.main import main; from fairseq_syntax.study import preparation as run\n"
    "run.TEXT_STAGES = run.ALL_STAGES = [*run.ALL_STAGES, 'tests.quick_steps']; raise SystemExit(main())",
]

TINY = {
    "encoder_layers": 3,
    "decoder_layers": 1,
    "encoder_embed_dim": 32,
    "encoder_ffn_embed_dim": 48,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "dropout": 0,
    "label_smoothing": 0.1,
    "lr": 0.005,
    "max_tokens": 400,
}
TINY_LSTM = dict.fromkeys(["encoder_ffn_embed_dim", "encoder_attention_heads", "decoder_attention_heads"])
TINY_LSTM |= {"encoder_layers": 2, "decoder_layers": 2, "encoder_bidirectional": True}
TINY_LSTM |= {"decoder_embed_dim": 32, "decoder_out_embed_dim": 32}
TINY_PARSER = {"word_embed_dim": 16, "char_embed_dim": 8, "char_lstm_dim": 8, "parser_lstm_dim": 24}
TINY_PARSER |= {"parser_lstm_layers": 1, "parser_arc_dim": 24, "parser_label_dim": 16, "parser_dropout": 0.05}
TINY_PARSER |= {"lr": 0.02, "max_tokens": 300, "max_epoch": 4, "save_interval": 4, "precision": "fp32"}
JOINT = ["transformer_share_equal", "transformer_stack_hidden"]
STOCK = {"task": "translation", "criterion": "label_smoothed_cross_entropy"}


def tiny_flags(arch, **flags):
    from fairseq_syntax.recipes.flags import TRANSLATION

    ours = {} if flags.get("task") == "translation" else {"precision": "fp32"}
    joint = {"parser_dropout": 0} if arch.endswith(("share_equal", "stack_hidden")) else {}
    shape = TINY | TINY_LSTM if arch.startswith("lstm") else TINY
    merged = TRANSLATION | shape | {"arch": arch, "cpu": True} | ours | joint | flags
    return {flag: value for flag, value in merged.items() if value is not None}


def make_trainer(data_bin, arch, **flags):
    """fairseq's Trainer around a fresh tiny translator."""
    return trainer_for(data_bin, tiny_flags(arch, **flags))


def trainer_for(data, flags):
    import torch
    from fairseq import tasks
    from fairseq.dataclass.utils import convert_namespace_to_omegaconf
    from fairseq.trainer import Trainer

    from fairseq_syntax.recipes.flags import parse_flags

    cfg = convert_namespace_to_omegaconf(parse_flags(flags | {"num_workers": 0}, str(data)))
    torch.manual_seed(1)
    task = tasks.setup_task(cfg.task)
    trainer = Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))
    trainer.consolidate_optimizer()  # It cannot save a checkpoint before this.
    return trainer


def make_batch(trainer, ids=range(12), split="train"):
    """Sentences of mixed lengths, so both sides are padded."""
    trainer.task.load_dataset(split)
    dataset = trainer.task.dataset(split)
    return dataset.collater([dataset[index] for index in ids])


def own_output(folder, lines):
    """What a model writes, before `translate` mends the loops that a tiny one falls into."""
    from fairseq_syntax.inference.translator import Options, Translator

    translator = Translator(folder)
    prepared = translator.reader.prepare(list(enumerate(lines, 1)))
    return [best.text for (best,) in translator.translate_prepared(prepared, Options())]


def command(program, *arguments, check=True, **options):
    """Run an installed program in a process of its own."""
    done = subprocess.run([BIN / program, *map(str, arguments)], capture_output=True, text=True, **options)
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def forked(program, *arguments, check=True, cwd=".", env=(), input=""):
    """As `command`, but the process has imported torch, fairseq and the plugin already."""
    from fairseq_syntax.study.preparation import ALL_STAGES

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(ALL_STAGES)
    with tempfile.TemporaryDirectory() as folder:
        streams = [Path(folder, name) for name in ("in", "out", "err")]
        for path, text in zip(streams, (input, "", ""), strict=True):
            path.write_text(text)
        process = context.Process(target=_run, args=(program, arguments, Path(cwd).absolute(), env, streams))
        process.start()
        process.join()
        done = subprocess.CompletedProcess(program, process.exitcode, *(p.read_text() for p in streams[1:]))
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def _run(*arguments):
    from tests.quick_steps import run_program

    run_program(*arguments)


def conllu(*sentences):
    """CoNLL-U from sentences written as `word/head/label ...`."""
    blocks = []
    for sentence in sentences:
        rows = [token.rsplit("/", 2) for token in sentence.split(" ")]
        blocks += [
            f"{i}\t{w}\t_\tX\t_\t_\t{h}\t{label}\t_\t_\n" for i, (w, h, label) in enumerate(rows, 1)
        ] + ["\n"]
    return "".join(blocks)


def phrases_of(tree):
    """For a projective tree: a phrase for each word with dependents, and a unary chain over each subject."""
    spans = []
    for word in range(1, len(tree) + 1):
        below = {word}
        while more := {other for other, head in enumerate(tree.heads, 1) if head in below} - below:
            below |= more
        labels = ["S"] * (tree.heads[word - 1] == 0) + ["SUBJ"] * (tree.labels[word - 1] == "nsubj")
        labels += [f"{tree.tags[word - 1]}P"] * (len(below) > 1 or bool(labels))
        spans += [Span(min(below) - 1, max(below), label) for label in labels]
    return PhraseTree(tree.words, tree.tags, sorted(spans, key=lambda span: (span.start, -span.end)))


@st.composite
def phrase_trees(draw, words=None, max_size=8):
    if words is None:
        words = st.sampled_from(["(", ")", "a(b)", "{", "#", "<S>", "*x*", "我", "a"])
    forms, spans = draw(st.lists(words, min_size=1, max_size=max_size)), []

    def grow(start, end):
        spans.extend(
            Span(start, end, label) for label in draw(st.lists(st.sampled_from(["NP", "S"]), max_size=2))
        )
        if end - start > 1:
            split = draw(st.integers(start + 1, end - 1))
            grow(start, split)
            grow(split, end)

    grow(0, len(forms))
    return PhraseTree(forms, [draw(st.sampled_from(["NN", "-LRB-"])) for _ in forms], spans)


AWKWARD_WORDS = [
    "@@",
    "a@@",
    "@@a",
    "▁",
    "a▁b",
    "<unk>",
    "<pad>",
    "</s>",
    "<s>",
    "，",
    "……",
    "\u200b",
    "&#64;",
    "10 000",
    "#",
    "_",
]
WORDS = st.sampled_from(AWKWARD_WORDS) | st.text("我们学习汉语abc@▁<>&#;", min_size=1, max_size=6)


@st.composite
def trees(draw, words=WORDS, max_size=8):
    forms = draw(st.lists(words, min_size=1, max_size=max_size))
    order = draw(st.permutations(range(1, len(forms) + 1)))
    heads = {word: draw(st.sampled_from(order[:index] or [0])) for index, word in enumerate(order)}
    size = {"min_size": len(forms), "max_size": len(forms)}
    return Tree(
        forms,
        [heads[word] for word in sorted(heads)],
        draw(st.lists(st.sampled_from(["nsubj", "obj", "acl:relcl"]), **size)),
        draw(st.lists(st.sampled_from([None, 0.25, 0.8, 1.0]), **size)),
        draw(st.lists(st.sampled_from([None, "NOUN"]), **size)),
    )


# `--set` values that make any shipped recipe train in seconds.
SCALED_DOWN = [
    *(
        f"train.{side}_{key}={value}"
        for side in ("encoder", "decoder")
        for key, value in [("embed_dim", 16), ("ffn_embed_dim", 16), ("attention_heads", 2)]
    ),
    "train.encoder_layers=3",
    "train.decoder_layers=1",
    "train.max_epoch=1",
    "train.min_confidence=0",
    "train.max_target_positions=28",
    "train.max_tokens=600",
    "source.subword_size=30",
    "target.subword_size=200",
    "decoding={beam: 1, average: 2}",
]
SCALED_DOWN_PARSER = [
    "parser.train={word_embed_dim: 8, char_embed_dim: 8, char_lstm_dim: 8, parser_lstm_dim: 8,"
    " parser_lstm_layers: 1, parser_arc_dim: 8, parser_label_dim: 8, lr: 0.02, max_tokens: 300, max_epoch: 2}"
]

SMALL_RECIPE = """preset: fairseq
source: {segmenter: spaces, subword_size: 40}
target: {segmenter: spaces, subword_size: 300}
corpus:
  train: {source: train.words.zh, target: train.words.en, trees: train.conllu}
  valid: {source: valid.words.zh, references: valid.words.en}
  tests:
    news: {source: test.words.zh, references: test.words.en}
train:
  encoder_layers: 2
  decoder_layers: 1
  encoder_embed_dim: 32
  encoder_ffn_embed_dim: 32
  encoder_attention_heads: 2
  decoder_attention_heads: 2
  lr: 5e-3
  max_tokens: 400
  max_epoch: 2
systems:
  baseline:
  share-equal: {arch: transformer_share_equal}
decoding: {beam: 1, average: [1, 2]}
"""
