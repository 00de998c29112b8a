"""An installed spaCy pipeline as a parser."""

import json
import os
import sys
from collections.abc import Iterable
from functools import cache, partial
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from fairseq_syntax.errors import InputError, excerpt
from fairseq_syntax.parsers.outside.parser import Answers, OutsideParser, Request
from fairseq_syntax.parsers.outside.tokens import (
    is_tokenized_line,
    over_words,
    quotes_apart,
    spaces_after,
    treebank_tokens,
)
from fairseq_syntax.text.languages import WITHOUT_SPACES, base_language
from fairseq_syntax.text.parallel import map_chunks
from fairseq_syntax.trees.tree import ROOT, Tree

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc

_CHUNK_LINES = 256
_UNUSED_COMPONENTS = ["ner", "lemmatizer"]
# Any other component may merge or split the tokeniser's words.
_KEEP_WORDS = {"tok2vec", "transformer", "tagger", "morphologizer", "parser", "senter", "attribute_ruler"}
# A pipeline remembers every word that it has seen, until it is loaded anew.
_MAX_REMEMBERED_STRINGS = 3_000_000


class SpacyParser(OutsideParser):
    """A spaCy pipeline. Making one imports nothing, but checks the name and, given `lang`, the language."""

    def __init__(self, pipeline: str, lang: str | None = None) -> None:
        package = _installed(pipeline).dist
        self.pipeline = pipeline
        self.version = package.version if package else ""
        self.name = f"spaCy's {pipeline}"
        # spaCy names each package LANG_NAME, with `xx` for one that serves many languages.
        if lang and base_language(pipeline) not in (base_language(lang), "xx"):
            raise InputError(f"{self.name} parses {base_language(pipeline)}, but the text is {lang}")

    def identity(self) -> list[str | Path]:
        return [self.pipeline, self.version]

    def _sentences(self, lines: Iterable[Request], segmented: bool, workers: int | None) -> Answers:
        work = partial(_parse, self.pipeline, segmented, self.words_only, os.getpid())
        for trees in map_chunks(work, lines, workers, _CHUNK_LINES):
            yield from ([tree] for tree in trees)


def installed_pipeline(lang: str) -> str | None:
    """The most accurate installed pipeline that parses `lang`. A transformer is too slow, and comes last."""
    names = [
        entry.name
        for entry in entry_points(group="spacy_models")
        if base_language(entry.name) == base_language(lang) and _has_parser(entry)
    ]
    ranks = {"lg": 0, "md": 1, "sm": 2}
    return min(names, key=lambda name: (ranks.get(name.rpartition("_")[2], 3), name), default=None)


def _has_parser(pipeline: EntryPoint) -> bool:
    """Read the package's list of components, since loading the pipeline would take seconds."""
    package = find_spec(pipeline.module)
    if not package or not package.origin:
        return False
    meta = Path(package.origin).with_name("meta.json")
    components = json.loads(meta.read_bytes()).get("pipeline", []) if meta.is_file() else []
    return any("parser" in name for name in components)


def download_advice(lang: str) -> str:
    name = f"{lang}_core_{'web' if lang in ('zh', 'en') else 'news'}_sm"
    return f"install the extra `spacy` and run `python -m spacy download {name}`"


def _installed(pipeline: str) -> EntryPoint:
    """Find the pipeline among the installed ones.

    The name may come from a stranger's recipe, and `spacy.load` would run any package or folder.
    """
    if not find_spec("spacy"):
        raise InputError("spaCy is not installed: install fairseq-syntax with its extra `spacy`")
    pipelines = entry_points(group="spacy_models")
    if pipeline not in pipelines.names:
        raise InputError(
            f"{excerpt(pipeline, 60)} is not an installed spaCy pipeline (installed: "
            f"{', '.join(sorted(pipelines.names)) or 'none'}). `python -m spacy download NAME` installs one"
        )
    return pipelines[pipeline]


@cache
def _load(pipeline: str) -> "Language":
    try:
        return _installed(pipeline).load().load(exclude=_UNUSED_COMPONENTS)
    except (ImportError, OSError, ValueError) as error:
        raise InputError(f"spaCy cannot load {pipeline}: {error}") from None


def _import_without_torch() -> None:
    """Import spaCy while torch is hidden, unless a pipeline needs it.

    spaCy imports torch wherever that is installed, which costs each worker seconds and most of its memory.

    Transformer pipelines need torch. They come with a plugin, and a user's own pipeline lists it.
    """
    pipelines = entry_points(group="spacy_models")
    requirements = [line for entry in pipelines if entry.dist for line in entry.dist.requires or ()]
    if "torch" in sys.modules or entry_points(group="spacy_factories") or "torch" in " ".join(requirements):
        return
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        import spacy  # noqa: F401
    finally:
        del sys.modules["torch"]


def _parse(pipeline: str, segmented: bool, words_only: bool, caller: int, lines: list[Request]) -> list[Tree]:
    """Parse a chunk.

    `caller` is the process that asks, which may be a user's program: its spaCy is left alone.
    """
    if os.getpid() != caller and "spacy" not in sys.modules:
        _import_without_torch()
    nlp = _load(pipeline)
    if len(nlp.vocab.strings) > _MAX_REMEMBERED_STRINGS:
        _load.cache_clear()
    if not segmented:
        skipped = nlp.pipe_names if words_only and _KEEP_WORDS.issuperset(nlp.pipe_names) else []
        docs = nlp.pipe((_from_raw(nlp, line.text) for line in lines), disable=skipped)
        return list(map(_as_tree, docs))
    sentences = [line.text.split() for line in lines]
    tokens = [treebank_tokens(words, str(nlp.lang)) for words in sentences]
    docs = nlp.pipe(
        _from_tokens(nlp, [token.text for token in line_tokens], line.written)
        for line_tokens, line in zip(tokens, lines, strict=True)
    )
    return list(map(over_words, map(_as_tree, docs), tokens, sentences))


def _from_raw(nlp: "Language", text: str) -> "Doc":
    doc = nlp.make_doc(quotes_apart(text) if nlp.lang == "zh" else text)
    if nlp.lang in WITHOUT_SPACES or not is_tokenized_line(text):
        return doc
    return _from_tokens(nlp, [token.text for token in doc], "")


def _from_tokens(nlp: "Language", tokens: list[str], written: str) -> "Doc":
    from spacy.tokens import Doc

    spaces = None if nlp.lang in WITHOUT_SPACES else spaces_after(tokens, written, str(nlp.lang))
    return Doc(nlp.vocab, words=tokens, spaces=spaces)


def _as_tree(doc: "Doc") -> Tree:
    """Convert a Doc. The tree has a root for each sentence, and no confidences, as spaCy gives none."""
    words = [token.text for token in doc]
    if not doc.has_annotation("DEP"):
        return Tree.unparsed(words)
    return Tree(
        words,
        [ROOT if token.head.i == token.i else token.head.i + 1 for token in doc],
        ["root" if token.head.i == token.i else token.dep_ for token in doc],
        [None] * len(words),
        [token.pos_ or token.tag_ or None for token in doc],
    )
