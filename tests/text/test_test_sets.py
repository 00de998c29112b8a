import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.test_sets import read_outputs, read_side, read_sides

A = ["R&D costs < 5 yuan .", "The first ends here", "A second text"]
B = ["Research & more", "Here the first ends", "Another text"]

SGML = """<refset setid=x srclang=zh>
<DOC docid=d1 sysid=a><p><seg id=1> R&D costs < 5 yuan . </seg></p>
<seg id=2>The first
ends here</seg></DOC>
<doc sysid='b' docid="d2"><seg id="1">Another text</seg></doc>
<DOC docid=d2 sysid=a><SEG id=1>A second text</SEG></DOC>
<doc docid=d1 sysid=b><seg id=2>Here the first ends</seg><seg id=1>Research &amp; more</seg></doc>
</refset>
"""


def segs(texts):
    return "".join(
        f'<seg id="{i}">{t.replace("&", "&amp;").replace("<", "&lt;")}</seg>' for i, t in enumerate(texts, 1)
    )


PROLOGUE = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE mteval SYSTEM "mteval.dtd">\n'
MTEVAL = PROLOGUE + "<mteval>{}</mteval>".format(
    "".join(
        f'<refset refid="{name}"><doc docid="d1">{segs(t[:2])}</doc>'
        f'<doc docid="d2">{segs(t[2:])}</doc></refset>'
        for name, t in (("a", A), ("b", B))
    )
)
WMT = "<dataset>{}</dataset>".format(
    "".join(
        f'<doc id="{name}"><src lang="zh"><p>{segs(["源"] * len(A[part]))}</p></src>'
        f'<ref translator="a"><p>{segs(A[part])}</p></ref>'
        f'<ref translator="b"><p>{segs(B[part])}</p></ref></doc>'
        for name, part in (("d1", slice(2)), ("d2", slice(2, 3)))
    )
)


@pytest.fixture
def hypotheses(write):
    return write("hyp", "one\ntwo\nthree\n")


@pytest.mark.parametrize("content", [SGML, MTEVAL, WMT], ids=["sgml", "mteval", "wmt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030"])
def test_markup_is_matched_by_document_and_segment(write, hypotheses, content, encoding):
    path = write("ref", content.replace("\n", "\r\n").encode(encoding))
    assert read_outputs([hypotheses], [path], encodings=("utf-8", encoding.removesuffix("-sig")))[1] == [A, B]


def test_plain_references_in_several_files_or_on_consecutive_lines(write, hypotheses):
    assert read_outputs([hypotheses], [write("ref0", "\n".join(A)), write("ref1", "\n".join(B))])[1] == [A, B]
    joined = write("refs", "".join(f"{a}\n{b}\n" for a, b in zip(A, B, strict=True)))
    assert read_outputs([hypotheses], [joined], per_segment=2)[1] == [A, B]
    with pytest.raises(InputError, match="6 lines, which is not 4 for each"):
        read_outputs([hypotheses], [joined], per_segment=4)


def test_the_source_gives_the_order(write, hypotheses):
    source = write(
        "src",
        "<srcset><doc docid=d2><seg id=1>丙</seg></doc>"
        "<doc docid=d1><seg id=1>甲</seg><seg id=2>乙</seg></doc>",
    )
    assert read_outputs([hypotheses], [write("ref", SGML)], source)[1][0] == [A[2], A[0], A[1]]


def test_a_blank_or_missing_reference_is_absent(write, hypotheses):
    lacking = SGML.replace("<seg id=2>Here the first ends</seg>", "").replace("Another text", " ")
    assert read_outputs([hypotheses], [write("ref", lacking)])[1] == [A, [B[0], None, None]]
    assert read_outputs([hypotheses], [write("ref", "a\n \nc\n")])[1] == [["a", None, "c"]]


@pytest.mark.parametrize("content", [SGML, "a\nb\nc\n"], ids=["sgml", "plain"])
def test_different_lengths_give_both_counts(write, content):
    with pytest.raises(InputError, match="2 segments in .*hyp, but 3 in .*ref"):
        read_outputs([write("hyp", "a\nb\n")], [write("ref", content)])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '<?xml version="1.0"?>\n<!DOCTYPE a [<!ENTITY x "xx"><!ENTITY y "&x;&x;">]><a>&y;</a>',
            "line 2: entity",
        ),
        ('<?xml version="1.0"?>\n<mteval>\n<refset></mteval>', "line 3: not well-formed"),
        (
            "<refset>\n<doc docid=a>\n<seg id=1>open\n<seg id=2>b</seg></doc>",
            "line 3: this <seg> is not closed",
        ),
        ("<refset>\n<doc docid=a><seg id=1>a</seg>\n<seg id=1>b</seg></doc>", "line 3: segment '1' .* twice"),
    ],
)
def test_broken_markup_names_the_line(write, content, message):
    with pytest.raises(InputError, match=message):
        read_sides(write("ref", content), "reference")


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("formats/wmt-xml/sample-src-ref.xml", "source"),
        ("formats/wmt-xml/sample-hyp.xml", "hypothesis"),
        ("formats/sgml-moses/test-ref.en.sgm", "reference"),
        ("formats/sgml-meteor/test.sgm", "hypothesis"),
        ("parallel/iwslt17/IWSLT17.TED.tst2015.en-zh.zh.xml", "reference"),
    ],
)
def test_real_files(shared, name, role):
    side = read_side(shared / "data" / name, role)
    assert side.ids
    assert all(text and "<seg" not in text for text in side.texts)
