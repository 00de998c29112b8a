"""Stand-ins for the shipped recipes' files, in the real formats."""

import gzip
import shutil
from dataclasses import replace
from itertools import islice

import pytest

from fairseq_syntax.recipes.sample import sentences
from fairseq_syntax.recipes.sources import public_files
from fairseq_syntax.trees.brackets import format_brackets
from fairseq_syntax.trees.conll import format_tree
from tests.support import phrases_of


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


def in_latin_letters(tree):
    return replace(tree, words=["".join(chr(97 + ord(char) % 26) for char in word) for word in tree.words])


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory, bert):
    folder, stream = tmp_path_factory.mktemp("stand-ins"), sentences(11)

    def save(name, content):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)

    def pairs(count):
        return [("".join(tree.words), english) for tree, english in islice(stream, count)]

    def treebank(count):
        return "".join(format_tree(tree) for tree, _ in islice(stream, count))

    for name in public_files():
        if name.startswith(("parallel/cognition", "parallel/coursera")):
            continue
        if name.startswith("parallel"):
            rows = "".join(f"{en}\t{zh}\tcredit\n" for zh, en in pairs(200))
        elif name.startswith("constituency"):
            rows = format_brackets(phrases_of(in_latin_letters(next(stream)[0])))
        elif "English" in name:
            rows = "".join(format_tree(in_latin_letters(tree)) for tree, _ in islice(stream, 80))
        else:
            rows = treebank(80)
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
    shutil.copytree(bert, folder / "google-bert/bert-base-chinese")
    return folder
