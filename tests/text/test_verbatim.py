"""Addresses, codes, numbers and terms, as they are found in a text."""

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.glossary import Glossary, read_glossary
from fairseq_syntax.text.numbers import converted, lost_numbers
from fairseq_syntax.text.verbatim import find_literals, find_names


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("见https://example.org/a?b=1&c=2。", ["https://example.org/a?b=1&c=2"]),
        (
            "(See http://example.org/A_(b)), or www.example.fr.",
            ["http://example.org/A_(b)", "www.example.fr"],
        ),
        ("写给li.na+x@mail.example.org或上example.com/了解", ["li.na+x@mail.example.org", "example.com/"]),
        (
            "见https://a.org/wiki/北京，或http://a.org?q=相机。",
            ["https://a.org/wiki/北京", "http://a.org?q=相机"],
        ),
        ("%s、%1$s、%(name)s和%.2f，但50%的100%sure", ["%s", "%1$s", "%(name)s", "%.2f"]),
        ("{0}、{user}、{{user.name}}和${city}", ["{0}", "{user}", "{{user.name}}", "${city}"]),
        (
            "`git status`、/etc/hosts、~/a.txt和C:\\Users\\li。",
            ["`git status`", "/etc/hosts", "~/a.txt", "C:\\Users\\li"],
        ),
        ("and/or, 1/2/2031, ``quoted'', It.compiles, `a' or `b', 他/她", []),
    ],
)
def test_what_is_kept_as_it_is(text, expected):
    assert [span.text for span in find_literals(text)] == expected


@pytest.mark.parametrize(
    ("letters", "text", "expected"),
    [
        (
            r"\p{Han}",
            "用C++和ＬＥＤ在New York做5G，x是10kV，占GDP80.5%。",
            ["C++", "LED", "New York", "5G", "kV", "GDP"],
        ),
        (r"\p{Latin}", "A320, TX-2031-B, A/RES/55/2 and 北京.", ["A320", "TX-2031-B", "A/RES/55/2", "北京"]),
        (r"\p{Latin}", "G20, CO2, 5km, 3rd, mid-2020, NASA, USD11.16, Zoë’s café", []),
    ],
)
def test_names_and_codes(letters, text, expected):
    assert [span.text for span in find_names(text, letters)] == expected


@pytest.mark.parametrize(
    ("source", "right", "wrong"),
    [
        ("37个", ["37 of them", "thirty-seven", "the 37th"], ["73 of them", "3 7"]),
        ("1200.5元", ["1,200.5 yuan", "1 200,50"], ["1,200", "some yuan"]),
        (
            "3亿人",
            ["300 million", "three hundred million", "300,000,000", "200 to 300 million"],
            ["3 billion"],
        ),
        ("5000多万", ["over 50 million"], ["over 5 million"]),
        ("2021-03-05", ["March 5, 2021"], ["March 5, 2012"]),
        ("3，300万", ["33 million"], ["3.3 billion"]),
        ("约60%", ["about 60%"], ["about 600%"]),
        ("2017~18年", ["2017-2018"], []),
        ("article 163", ["第一六三条"], ["第136条"]),
        ("7万8千", ["78,000"], []),
        ("20世纪80年代打85折", ["15% off in the 1980s"], []),
        ("125 seats", ["۱۲۵ صندلی"], ["۱۲۶ صندلی"]),
    ],
)
def test_a_number_is_lost_only_where_that_is_clear(source, right, wrong):
    assert [text for text in right + wrong if not lost_numbers(source, [], text)] == right


def test_a_number_in_the_targets_scale():
    numbers = ["7.26亿", "1.5万", "3，300万", "22万亿", "2031", "50多万"]
    expected = ["726 million", "15,000", "33 million", "22 trillion", "2031", None]
    assert [converted(number, "en") for number in numbers] == expected
    assert [converted("1.2 billion", lang) for lang in ("zh", "de")] == ["12亿", None]


def test_a_term_is_a_whole_word_and_an_acronym_has_capitals():
    glossary = Glossary([("中国", "China"), ("奥耶拉", "Oyela"), ("US", "美国")], "zh")
    found = glossary.find("发展中国家和中国的奥耶拉说 us US")
    assert [(span.start, span.text) for span in found] == [(6, "China"), (9, "Oyela"), (17, "美国")]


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
