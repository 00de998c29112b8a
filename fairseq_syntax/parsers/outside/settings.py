"""Which outside parser a recipe or a model folder needs. Neither can name code to run: users supply that."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from fairseq_syntax.errors import InputError
from fairseq_syntax.parsers.outside.command import DEFAULT_TIMEOUT, CommandParser
from fairseq_syntax.parsers.outside.parser import OutsideParser
from fairseq_syntax.parsers.outside.spacy_pipeline import SpacyParser


@dataclass(frozen=True)
class ParserCommand:
    """A user's `--parser-command`, and the folder that they gave it in."""

    line: str
    timeout: float = DEFAULT_TIMEOUT
    folder: Path = field(default_factory=Path.cwd)


class OutsideSettings(BaseModel, frozen=True):
    spacy: str | None = None  # An installed pipeline. Without one, the parser is the user's command.
    segments: bool = False  # It finds the source's words too.

    def open(self, lang: str | None, command: ParserCommand | None) -> OutsideParser:
        if self.spacy:
            return SpacyParser(self.spacy, lang)
        if command is None:
            raise InputError(
                "this needs an external parser: give --parser-command, a command that reads lines "
                "and writes one CoNLL-U sentence for each"
            )
        return CommandParser(command.line, command.timeout, command.folder)
