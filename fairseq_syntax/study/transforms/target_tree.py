"""`target_tree`: the decoder writes its sentence's tree too, as brackets (Aharoni and Goldberg, 2017)."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairseq_syntax.bitext.subtrees import subtrees
from fairseq_syntax.data.text_store import binarize_split
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.transforms.brackets import CLOSING, OPENING, is_bracket, without_brackets
from fairseq_syntax.recipes.flags import FlagValues
from fairseq_syntax.runner.steps import call, stage
from fairseq_syntax.storage import staged
from fairseq_syntax.study.text_plan import Artifact, steps_of
from fairseq_syntax.study.transform import Plan, Transform
from fairseq_syntax.text.files import subword_lines
from fairseq_syntax.text.lines import read_lines, write_lines, zip_counted
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.constituency import PhraseTree, Span
from fairseq_syntax.trees.files import BRACKETS, CONLLU, read_any_trees
from fairseq_syntax.trees.tree import Tree

_MAX_POSITIONS = 1024  # fairseq's default.


class TargetTree(Transform, key="target_tree"):
    rank = 3
    extends_dictionary = True

    def obstacle(self, settings: FlagValues) -> str | None:
        recipe, system = self.recipe, self.system
        assert recipe.corpus
        parser = recipe.parsers.get(str(self.value))
        if not parser or parser.side != "target":
            return "name one of parsers that has side: target"
        if recipe.corpus.data_bin or recipe.segmenters[1].is_raw:
            return "target_tree works on words: give the corpus as text, with a segmenter for the target"
        if system.checkpoint or system.flags.get("share_all_embeddings"):
            return (
                "target_tree extends the target's dictionary: it takes no checkpoint or share_all_embeddings"
            )
        if system.twin_of or not self.is_alone:
            return "target_tree takes no trees of the source, other transform or twin_of"
        return None

    def data_bin(self, plan: Plan, data_bin: Artifact, settings: FlagValues) -> Artifact:
        data, variant = plan.data, self.system.variant
        words, trees = data.words(variant), plan.parsed_targets(variant, str(self.value))
        source, target = data.subwords(variant)
        limit = int(str(self.system.flags.get("max_target_positions", _MAX_POSITIONS)))
        out = data_bin.path.with_name(f"{data_bin.path.name}+target-{self.value}-{limit}")
        subwords = source.path, target.path
        stage = call(
            add_brackets, words.path, trees.path, data_bin.path, data.segmenters, subwords, limit, out
        )
        return data.make(out.name, f"make {out}", stage, steps_of(words, trees, data_bin, source, target))


def with_brackets(tree: Tree | PhraseTree, subwords: Sequence[Sequence[str]]) -> list[str]:
    """`subwords` has one or more for each word."""
    before: list[list[str]] = [[] for _ in subwords]
    after: list[list[str]] = [[] for _ in subwords]
    for start, end, label in tree.spans if isinstance(tree, PhraseTree) else _subtrees(tree):
        before[start].append(f"{OPENING}{'_'.join(label.split())}>")
        after[end - 1].append(CLOSING)
    return [
        symbol for parts in zip(before, subwords, after, strict=True) for part in parts for symbol in part
    ]


def _subtrees(tree: Tree) -> list[Span]:
    """Those of several words with no gap, under their head's relation."""
    spans = [
        Span(subtree.start, subtree.end, tree.labels[subtree.head] or "dep")
        for subtree in subtrees(tree.heads)
        if subtree.is_whole and subtree.end - subtree.start > 1
    ]
    return sorted(spans, key=lambda span: (span.start, -span.end))


@stage("target_trees.add_brackets")
def add_brackets(
    words: Path,
    trees: Path,
    data_bin: Path,
    segmenters: tuple[Segmenter, Segmenter],
    subwords: tuple[Path, Path],
    max_positions: int,
    out: Path,
) -> None:
    """`out` has the dictionaries of `data_bin`, with the brackets after the target's subwords.

    A target that its brackets would take past `max_positions` goes without them.
    """
    source, target = segmenters
    model = load_subwords(subwords[1])
    entries = list(read_lines(data_bin / f"dict.{target.lang}.txt"))
    if taken := [entry for entry in entries if is_bracket(entry.partition(" ")[0])]:
        raise InputError(
            f"the target has the subword {taken[0].split()[0]}, which target_tree keeps for itself"
        )
    brackets: Counter[str] = Counter()

    def targets(split: str) -> Iterator[str]:
        path = next(filter(Path.exists, (trees / f"{split}{suffix}" for suffix in (CONLLU, BRACKETS))))
        lines = read_lines(words / f"{split}.{target.lang}")
        for line, tree in zip_counted(lines, read_any_trees(path), "targets", "trees"):
            symbols = with_brackets(tree, model.split(line.split()))
            if len(symbols) >= max_positions:
                symbols = without_brackets(symbols)
            brackets.update(filter(is_bracket, symbols))
            yield " ".join(symbols)

    with staged(out) as draft:
        draft.mkdir()
        files = {}
        for split in ("train", "valid"):
            files[split] = draft.with_name(f"{split}.source"), draft.with_name(f"{split}.target")
            text = read_lines(words / f"{split}.{source.lang}")
            write_lines(files[split][0], subword_lines(text, subwords[0], raw=source.is_raw))
            write_lines(files[split][1], targets(split))
        shutil.copyfile(data_bin / f"dict.{source.lang}.txt", draft / f"dict.{source.lang}.txt")
        added = (f"{symbol} {count}" for symbol, count in sorted(brackets.items()))
        write_lines(draft / f"dict.{target.lang}.txt", [*entries, *added])
        for split, pair in files.items():
            binarize_split(draft, (source.lang, target.lang), split, pair)
