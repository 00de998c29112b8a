"""A translator's tokenizer, set to one direction: its language tags, and the symbol of each token."""

import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.huggingface.languages import check_direction, code_for, is_among
from fairseq_syntax.inference.huggingface.library import SUPPORTED
from fairseq_syntax.text.escapes import CONTROL_SYMBOLS
from fairseq_syntax.text.lines import squeeze
from fairseq_syntax.text.tokenizer_files import TOKENIZERS_FILE, Header, write_tokenizer_file


class _Kind(NamedTuple):
    tag: str  # A pattern, whose group is the language's code.
    splitters: tuple[str, str]  # The source's and the target's, as transformers saves them.


_MARIAN = _Kind(r">>(\w+)<<", ("source.spm", "target.spm"))
_KINDS = {
    "MarianTokenizer": _MARIAN,
    "M2M100Tokenizer": _Kind(r"__([a-z]{2,3})__", ("sentencepiece.bpe.model", "sentencepiece.bpe.model")),
    "NllbTokenizer": _Kind(r"([a-z]{3}_[A-Z][a-z]{3})", (TOKENIZERS_FILE, TOKENIZERS_FILE)),
    "MBart50Tokenizer": _Kind(r"([a-z]{2}_[A-Z]{2})", (TOKENIZERS_FILE, TOKENIZERS_FILE)),
}


class Tokenizer:
    """`own` is transformers' tokenizer. `sizes` count the rows of the source's and the target's embedding."""

    def __init__(self, own: Any, langs: tuple[str, str], sizes: tuple[int, int]) -> None:
        if type(own).__name__ not in _KINDS:
            raise InputError(f"its tokenizer is a {type(own).__name__}, and {SUPPORTED}")
        self.own = own
        self.kind = _KINDS[type(own).__name__]
        # M2M100 numbers its tags apart from its vocabulary.
        source = own.get_vocab() | vars(own).get("lang_token_to_id", {})
        target = own.target_encoder if vars(own).get("separate_vocabs") else source
        self.symbols = _symbols(source, sizes[0]), _symbols(target, sizes[1])
        self.tags = {match[1]: one for one in self.symbols[0] if (match := re.fullmatch(self.kind.tag, one))}
        self.flags = self._marian_tag(langs) if self.kind is _MARIAN else self._both_tags(langs)
        fillers = {*self.symbols[0], *self.symbols[1]} - source.keys() - target.keys()
        self.hidden = {*CONTROL_SYMBOLS, *own.all_special_tokens, *self.tags.values(), *fillers}

    def _marian_tag(self, langs: tuple[str, str]) -> dict[str, object]:
        """A model with several target languages reads the wanted one's tag in the source."""
        check_direction(langs, (self.own.source_lang, self.own.target_lang))
        if not self.tags:
            return {}
        # A model into one language may have stray tags of others in its vocabulary.
        if is_among(langs[1], self.own.target_lang) and not any(is_among(langs[1], one) for one in self.tags):
            return {}
        return {"source_tag": self.tags[code_for(langs[1], self.tags)]}

    def _both_tags(self, langs: tuple[str, str]) -> dict[str, object]:
        source, target = (code_for(lang, self.tags) for lang in langs)
        self.own.src_lang, self.own.tgt_lang = source, target
        self.own.init_kwargs.update(src_lang=source, tgt_lang=target)  # These are what it saves.
        if self.tags[target] not in self.own.all_special_tokens:  # An export would then show it.
            tags = {"extra_special_tokens": list(self.tags.values())}
            self.own.add_special_tokens(tags, replace_extra_special_tokens=False)
        is_last = self.own("")["input_ids"][-1] != self.own.eos_token_id
        return {"source_tag": self.tags[source], "source_tag_last": is_last, "target_tag": self.tags[target]}

    def write(self, paths: tuple[Path, Path], saved: Path, origin: str, shape: Mapping[str, object]) -> None:
        """Each side's subword file, with all files of the folder `saved` and the tokenizer's own."""
        self.own.save_pretrained(saved)
        files = {path.name: path.read_bytes() for path in saved.iterdir()}
        for path, splitter, symbols in zip(paths, self.kind.splitters, self.symbols, strict=True):
            header = Header(
                splitter=splitter,
                symbols=symbols,
                hidden=sorted(self.hidden),
                added=sorted(self.own.get_added_vocab().keys() - self.hidden),
                origin=origin,
                shape=dict(shape),
            )
            write_tokenizer_file(path, header, files)


def _symbols(vocabulary: Mapping[str, int], size: int) -> list[str]:
    """A row gets a filler if it has no token, or one with a space, which fairseq's files cannot hold."""
    tokens = {number: token for token, number in vocabulary.items() if squeeze(token).split() == [token]}
    fillers = (name for number in count() if (name := f"madeupword{number:04d}") not in vocabulary)
    return [tokens.get(number) or next(fillers) for number in range(size)]
