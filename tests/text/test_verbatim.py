"""Addresses, codes, numbers and terms, as they are found in a text."""

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.glossary import Glossary, read_glossary
from fairseq_syntax.text.numbers import NumbersIn, plain_numbers
from fairseq_syntax.text.verbatim import find_verbatim


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("见https://example.org/a?b=1&c=2。", ["https://example.org/a?b=1&c=2"]),
        (
            "(See http://example.org/A_(b)), or www.example.fr.",
            ["http://example.org/A_(b)", "www.example.fr"],
        ),
        ("写给li.na+x@mail.example.org或上example.com/帮助", ["li.na+x@mail.example.org", "example.com/"]),
        ("好👍🏽👨‍👩‍👧，🇫🇷 1️⃣ ©", ["👍🏽👨‍👩‍👧", "🇫🇷", "1️⃣"]),
        ('{\\an8}<i>好</i> a<b and c>d <font color="red">', ["{\\an8}<i>", "</i>", '<font color="red">']),
        ("A320、TX-2031-B、mp3和5G, v1.2.", ["A320", "TX-2031-B", "mp3", "5G", "v1.2"]),
        ("5km, 3rd, a 10-year plan, mid-2020, NASA, 3D-printed. It.compiles", ["3D"]),
    ],
)
def test_what_is_kept_as_it_is(text, expected):
    assert [text[span.start : span.end] for span in find_verbatim(text)] == expected


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        ("37个", ["37 of them", "thirty-seven", "the 37th"], ["3 7", "370", "37 million", "3.7"]),
        ("１２００．５元", ["1,200.5 yuan", "1200.50"], ["1,200", "1.2005"]),
        (
            "3亿人",
            ["300 million", "three hundred million", "300,000,000", "200 to 300 million"],
            ["3 billion", "3"],
        ),
        ("1.5万", ["15,000", "15 thousand"], ["1.5 million", "1.5"]),
        ("5千米", ["5 km"], ["50 km"]),
        ("第2名", ["second place"], ["third place"]),
        ("15:30", ["3:30 p.m.", "15 : 30"], ["15:00"]),
        ("2021-03-05", ["March 5, 2021"], ["March 6, 2021"]),
        ("0571", ["0571"], ["571"]),
        ("1.5-2.5", ["1.5 - 2.5", "1.5 to 2.5"], ["1.5 to 3"]),
    ],
)
def test_a_numbers_value(source, right, wrong):
    (number,) = plain_numbers(source)
    assert [text for text in right + wrong if NumbersIn(text, "en").has(number, "zh")] == right


def test_other_languages_numbers():
    million, small, decimal = plain_numbers("3 million, 2 and 4.5")
    assert all(NumbersIn("三百万，两个，4.5", "zh").has(number, "en") for number in (million, small, decimal))
    assert all(
        NumbersIn("3 Millionen, zwei, 4,5", "de").has(number, "en") for number in (million, small, decimal)
    )
    assert (million.written_in("zh"), next(plain_numbers("4.5万")).written_in("en")) == ("3000000", "45,000")


def test_numbers_that_a_translation_converts_are_left_alone():
    assert not list(plain_numbers("3月打8折，20世纪80年代，3万5千，30多万，the 1980s"))


def test_terms_are_found_whole_and_longest_first():
    glossary = Glossary([("机器", "machine"), ("机器学习", "ML"), ("cat", "猫"), ("hot dog", "热狗")])
    text = "机器 学习和机器, Cat catch hot  dog"
    assert [(text[span.start : span.end], span.text) for span in glossary.find(text)] == [
        ("机器 学习", "ML"),
        ("机器", "machine"),
        ("Cat", "猫"),
        ("hot  dog", "热狗"),
    ]


def test_a_glossary_as_users_save_it(write):
    entries = [("相机", "camera, digital"), ("护士", "nurse")]
    assert (
        read_glossary(write("terms.txt", "\ufeff相机\tcamera, digital\r\n\r\n护士\tnurse\r\n"), ("zh", "en"))
        == entries
    )
    assert (
        read_glossary(write("terms.csv", 'en,zh\n"camera, digital",相机\nnurse,护士\n'), ("zh", "en"))
        == entries
    )
    with pytest.raises(InputError, match=r"twice.tsv: .* two translations of .相机"):
        read_glossary(write("twice.tsv", "相机\tcamera\n相机\tcam\n"), ("zh", "en"))
    assert (
        read_glossary(write("TERMS.JSON", '[\n{"zh": "护士", "en": "nurse"}\n]'), ("zh", "en")) == entries[1:]
    )
    for text, message in (
        ("", "has no term"),
        ("相机;camera\n", "line 1: .*found 1; save it as a CSV file [^(]*$"),
    ):
        with pytest.raises(InputError, match=message):
            read_glossary(write("terms.tsv", text), ("zh", "en"))
