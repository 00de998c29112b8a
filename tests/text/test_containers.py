"""JSON arrays, the hub's records, Parquet, XLIFF, and what stands inside a TMX segment."""

import json

import pyarrow
import pytest
from pyarrow import parquet

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.corpus import read_corpus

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
