"""One side of a Hugging Face translator's tokenizer, as one file. Reading it imports no transformers.

It is a zip archive of the files that transformers saves beside the weights, and of a header.
"""

import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import sentencepiece
from pydantic import BaseModel

from fairseq_syntax.errors import InputError, how_to_install
from fairseq_syntax.storage import check_version
from fairseq_syntax.text.escapes import WORD_MARK

FORMAT_VERSION = 1
TOKENIZERS_FILE = "tokenizer.json"
_HEADER = "subwords.json"


class Header(BaseModel):
    format_version: int = FORMAT_VERSION
    splitter: str  # The file that splits this side: TOKENIZERS_FILE, or a SentencePiece model.
    symbols: list[str]  # The dictionary's name for each of the model's own token numbers.
    hidden: list[str]  # Symbols that stand for no text, such as language tags.
    added: list[str]  # Tokens that were added beside a SentencePiece model.
    origin: str  # The name of the model.
    shape: dict[str, Any]  # The flags of the translator that the archive's config.json describes.


def write_tokenizer_file(path: Path, header: Header, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in sorted({**files, _HEADER: header.model_dump_json().encode()}.items()):
            # With no date, so that the same tokenizer always has the same digest.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


class TokenizerFile:
    """A loaded tokenizer, whose methods for splitting and joining are named as SentencePiece's are."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with zipfile.ZipFile(path) as archive:
                self.files = {name: archive.read(name) for name in archive.namelist()}
            self.header = Header.model_validate_json(self.files.pop(_HEADER))
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
            raise self._damaged() from None
        check_version(path, self.header.format_version, FORMAT_VERSION)
        # An export writes the files under these names.
        if not all(re.fullmatch(r"\w[\w.]*\.(json|spm|model)", name) for name in self.files):
            raise self._damaged()
        self.hidden = frozenset(self.header.hidden)
        longest_first = sorted(self.header.added, key=len, reverse=True)
        self.added = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")

    def _damaged(self) -> InputError:
        return InputError(f"{self.path} is cut off, or is not a tokenizer that `pack` wrote")

    @cached_property
    def _splitter(self) -> Any:
        try:
            content = self.files[self.header.splitter]
            if self.header.splitter != TOKENIZERS_FILE:
                return sentencepiece.SentencePieceProcessor(model_proto=content)
            from tokenizers import Tokenizer

            tokenizer = Tokenizer.from_buffer(content)
        except ModuleNotFoundError:
            raise InputError(f"this model's text needs tokenizers: {how_to_install('tokenizers')}") from None
        except Exception:  # The two libraries share no narrower class.
            raise self._damaged() from None
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.encode_special_tokens = True  # A `</s>` in a line is text.
        return tokenizer

    def __len__(self) -> int:
        return len(self.header.symbols)

    def encode(self, text: str, out_type: type[str] = str) -> list[str]:
        if self.header.splitter == TOKENIZERS_FILE:
            return self._splitter.encode(text, add_special_tokens=False).tokens
        subwords: list[str] = []
        for number, part in enumerate(self.added.split(text)):
            subwords += [part] if number % 2 else self._splitter.encode(part, out_type=out_type)
        return subwords

    def decode_pieces(self, subwords: Sequence[str]) -> str:
        """Join subwords as transformers does with `skip_special_tokens`."""
        shown = [subword for subword in subwords if subword not in self.hidden]
        if self.header.splitter == TOKENIZERS_FILE:
            return self._splitter.decoder.decode(shown).strip()
        return self._splitter.decode_pieces(shown).replace(WORD_MARK, " ").strip() if shown else ""
