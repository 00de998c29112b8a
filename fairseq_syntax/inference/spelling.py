"""A sentence in the script and the case that a model knows, as its source vocabulary shows them."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from fairseq_syntax.text.escapes import WORD_MARK
from fairseq_syntax.text.languages import (
    base_language,
    chinese_spellings,
    chinese_variant,
    letters_of,
    simplify_taiwanese,
)
from fairseq_syntax.text.verbatim import find_literals, masked

_ANY_LETTER = regex.compile(r"\p{L}")
_HAN = regex.compile(r"\p{Han}")
_CAPITALS = regex.compile(r"(?<!\p{Lu}['’])\p{Lu}+|(?P<ending>\p{Lu}+)")
_COMMONEST = 1000  # Subwords, which show the script that a model has learnt.


class Speller:
    """`vocabulary` has the commonest subwords first.

    With `keeps_script`, Chinese is not converted: a pretrained model's vocabulary does not show its script.
    """

    def __init__(self, lang: str, vocabulary: Sequence[str], keeps_script: bool = False) -> None:
        own = letters_of(lang)
        # A language may have been romanised, or segmented into something else.
        self.letters = own if own and own.search("".join(vocabulary[:_COMMONEST])) else _ANY_LETTER
        converts = base_language(lang) == "zh" and not keeps_script
        chinese = list(filter(_HAN.search, vocabulary)) if converts else []
        self.characters = set("".join(chinese))
        self.is_simplified = chinese_variant(chinese[:_COMMONEST]) == "Simplified"
        self.commonest_form: dict[str, str] = {}
        has_capitals = self.letters.match("A") or self.letters.match("Я")
        if has_capitals:
            for subword in vocabulary:
                word = subword.removeprefix(WORD_MARK)
                if len(word) > 1 or word.upper() == "A":
                    self.commonest_form.setdefault(word.upper(), word)

    def respelled(self, text: str) -> str:
        """Addresses and code stay as they are."""
        literals = list(find_literals(text))
        if self.commonest_form and (plain := masked(text, literals)).isupper():
            text = self._recased(text, plain)
        ends = [0, *(place for span in literals for place in span[:2]), len(text)]
        parts = [text[start:end] for start, end in pairwise(ends)]
        parts[::2] = map(self.in_own_script, parts[::2])
        return "".join(parts)

    def _recased(self, text: str, plain: str) -> str:
        """A sentence in capitals, with each word in its commonest form. Acronyms alone stay as they are."""
        words = list(_CAPITALS.finditer(plain))
        if not any(self.commonest_form.get(word[0], word[0]) != word[0] for word in words):
            return text
        characters = list(text)
        for word in words:
            form = self.commonest_form.get(word[0], word[0] if word[0] == "I" else word[0].lower())
            if word["ending"]:
                form = form.lower()
            if len(form) == len(word[0]):
                first = word.start() + (word is words[0])
                characters[first : word.end()] = form[word is words[0] :]
        return "".join(characters)

    def in_own_script(self, text: str) -> str:
        if self.is_simplified:
            return simplify_taiwanese(text)
        if self.characters and self._unknown(text):
            return min(chinese_spellings(text), key=self._unknown)
        return text

    def _unknown(self, text: str) -> int:
        return sum(char not in self.characters for char in _HAN.findall(text))
