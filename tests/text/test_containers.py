"""JSON arrays, the hub's records, Parquet, XLIFF, and what stands inside a TMX segment."""

import gzip
import io
import json
import tarfile

import pyarrow
import pytest
from pyarrow import parquet

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import read_corpus
from tests.text.test_corpus import tmx, zipped

PAIRS = [("商店开门。", "The shop opens."), ("她喝茶。", "She drinks tea.")]
RECORDS = [{"zh": zh, "en": en} for zh, en in PAIRS]
NESTED = [{"translation": record} for record in RECORDS]


def read(path, langs=("zh", "en")):
    return list(read_corpus([path], langs))


def test_records(write, tmp_path):
    parquet.write_table(pyarrow.Table.from_pylist(NESTED), tmp_path / "a.parquet")
    files = [write("a.json", json.dumps(RECORDS, indent=1)), write("b.json", "\ufeff" + json.dumps(NESTED))]
    files += [write("c.json", "\r\n".join(map(json.dumps, NESTED))), tmp_path / "a.parquet"]
    assert list(map(read, files)) == [PAIRS] * 4


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '\n[{"zh": "a", "en": "b"},\n{"zh" 1}]', "a.json, line 3: not valid JSON"),
        ("a.json", '[{"zh": "a", "en": "b"}, {"zh": "c"}]', "a.json, record 2: no key 'en'"),
        ("a.parquet", "text", "a.parquet: cannot be read as Parquet"),
        (
            "a.xlf",
            '<xliff srcLang="de" trgLang="en"><segment/></xliff>',
            "a.xlf, line 1: this is from de to en",
        ),
    ],
)
def test_bad_files(write, name, content, message):
    with pytest.raises(InputError, match=message):
        read(write(name, content))


@pytest.mark.parametrize(
    ("head", "unit"),
    [
        ('<xliff><file source-language="zh-CN" target-language="en">', "trans-unit"),
        ('<xliff srcLang="zh" trgLang="en-GB"><file>', "segment"),
    ],
)
def test_xliff_in_either_direction(write, head, unit):
    units = "".join(f"<{unit}><source>{zh}</source><target>{en}</target></{unit}>" for zh, en in PAIRS)
    path = write("a.xlf", f"{head}{units.replace('shop opens', '<g>shop</g><x/>opens')}</file></xliff>")
    assert read(path) == PAIRS
    assert read(path, ("en", "zh")) == [pair[::-1] for pair in PAIRS]


def test_tmx_placeholders_and_cantonese(write):
    unit = '<tu><tuv xml:lang="{}"><seg>{}</seg></tuv><tuv xml:lang="en"><seg>{}</seg></tuv></tu>'
    units = unit.format("zh-CN", "商店<ph>x</ph>开门。", "The shop<ph>&lt;br/&gt;</ph>opens<ph/>.")
    units += unit.format("yue", "佢飲茶。", "She drinks <bpt>b</bpt>t<ept>b</ept>ea.")
    path = write("a.tmx", f"<tmx><body>{units}</body></tmx>")
    assert read(path) == [PAIRS[0], ("", PAIRS[1][1])]
    assert read(path, ("yue", "en"))[1] == ("佢飲茶。", PAIRS[1][1])


def xliff(*units):
    body = "".join(units)
    return f'<xliff xmlns="urn:x"><file source-language="en" target-language="zh-CN">{body}</file></xliff>'


def unit(source, target, state="translated", inside=""):
    return (
        f'<trans-unit><source>{source}</source>{inside}<target state="{state}">{target}</target></trans-unit>'
    )


def marked(*texts):
    return " ".join(f'<mrk mtype="seg" mid="{number}">{text}</mrk>' for number, text in enumerate(texts))


@pytest.mark.parametrize(
    "untranslated",
    [
        unit("Go.", "Go.", "new"),
        unit("Go.", "Go.", "needs-translation"),
        "<trans-unit><source>Go.</source></trans-unit>",
        unit("Go.", "Go.").replace("<trans-unit>", '<trans-unit translate="no">'),
        f'<group translate="no">{unit("Go.", "Go.")}</group>',
        '<unit><segment state="initial"><source>Go.</source><target>Go.</target></segment></unit>',
        '<unit translate="no"><segment><source>Go.</source><target>Go.</target></segment></unit>',
    ],
    ids=range(7),
)
def test_untranslated_xliff_units_give_no_pair(write, caplog, untranslated):
    caplog.set_level("INFO")
    first, second = (unit(en, zh) for zh, en in PAIRS)
    second = f'<group translate="no"><group translate="yes">{second}</group></group>'
    assert read(write("a.xlf", xliff(first, untranslated, second))) == PAIRS
    assert "left out 1 segments that are not translated" in caplog.text


def test_xliff_sentences_are_paired_one_by_one_without_deleted_text(write):
    sources = [PAIRS[0][1], "It rains.", PAIRS[1][1]]
    edited = '她喝<mrk mtype="x-sdl-deleted">水</mrk><mrk mtype="x-sdl-added">茶</mrk>。'
    inside = f"<seg-source><g>{marked(*sources)}</g></seg-source>"
    assert (
        read(
            write(
                "a.sdlxliff", xliff(unit(" ".join(sources), marked(PAIRS[0][0], "", edited), inside=inside))
            )
        )
        == PAIRS
    )


def test_of_two_variants_in_one_language_the_first_counts(write):
    variants = [("zh", PAIRS[0][0]), ("en", PAIRS[0][1]), ("EN", "The store opens.")]
    body = "".join(f'<tuv xml:lang="{lang}"><seg>{text}</seg></tuv>' for lang, text in variants)
    assert read(write("a.tmx", f"<tmx><body><tu>{body}</tu></body></tmx>")) == PAIRS[:1]


def test_parquet_is_read_compressed_and_without_its_other_columns(write, tmp_path):
    # Python has no type for either time.
    times = pyarrow.array([1, 2**62], pyarrow.timestamp("us"))
    parquet.write_table(pyarrow.Table.from_pylist(NESTED).append_column("at", times), tmp_path / "a.parquet")
    packed = write("a.parquet.gz", gzip.compress((tmp_path / "a.parquet").read_bytes()))
    assert read(tmp_path / "a.parquet") == read(packed) == PAIRS
    with pytest.raises(
        InputError, match="no key 'de' .* which has translation.zh, translation.en, at; .*--keys"
    ):
        read(packed, ("zh", "de"))


def tarred(members, mode="w:gz"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in members.items():
            content = content if isinstance(content, bytes) else content.encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


ZH, EN = ("".join(f"{text}\n" for text in side) for side in zip(*PAIRS, strict=True))
TABLE = "".join(f"{zh}\t{en}\n" for zh, en in PAIRS)


@pytest.mark.parametrize(("name", "pack"), [("a.zip", zipped), ("a.tgz", tarred), ("a.tar.gz", tarred)])
@pytest.mark.parametrize(
    "members",
    [
        {"./data/train.zh": ZH, "./data/train.en": EN, "./data/train.xml": ""},
        {"/train.zh.gz": gzip.compress(ZH.encode()), "/train.en.txt": EN},
        {"memory.tmx": tmx(RECORDS), "README": "Ours.", "notes.doc": ""},
        {"cmn.txt": TABLE, "_about.txt": "Ours.", "._cmn.txt": ""},
        {"a.json": json.dumps(RECORDS)},
    ],
    ids=range(5),
)
def test_a_corpus_in_an_archive(write, name, pack, members):
    assert read(write(name, pack(members))) == PAIRS


def test_each_side_in_an_archive_of_its_own(write):
    files = write("zh.zip", zipped({"a.txt": ZH})), write("en.tar", tarred({"a.txt": EN}, "w"))
    assert list(read_corpus(files, ("zh", "en"))) == PAIRS


def test_settings_and_messages_are_those_of_the_file_in_the_archive(write):
    path = write("a.zip", zipped({"pairs.tsv": TABLE}))
    with pytest.raises(InputError, match="a.zip/pairs.tsv: the two sides are swapped"):
        read(path, ("en", "zh"))
    assert list(read_corpus([path], ("en", "zh"), columns=(2, 1))) == [pair[::-1] for pair in PAIRS]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"plain", "a.tgz: cannot be read as a tar"),
        (tarred({"a.tsv": TABLE * 500})[:-60], "a.tgz: cannot be read as a tar"),
        (tarred({"a.tsv": TABLE, "b.tsv": TABLE}), "a.tgz must hold one file .* has a.tsv, b.tsv; unpack it"),
    ],
    ids=range(3),
)
def test_an_archive_that_cannot_be_read(write, content, message):
    with pytest.raises(InputError, match=message):
        read(write("a.tgz", content))
