import io
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.text.lines import STDIN
from fairseq_syntax.text.streams import source_batches
from fairseq_syntax.text.test_sets import (
    read_outputs,
    read_references,
    read_side,
    read_sides,
    source_lines,
)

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


def read(write, output, *references, **options):
    paths = [write(f"ref{number}", text) for number, text in enumerate(references)]
    (side,), matched = read_outputs([write("out", output)], paths, **options)
    return side.texts, matched


@pytest.mark.parametrize("after_output", ["", "\n", "\r\n \n"])
@pytest.mark.parametrize("reference", ["\n".join(A) + "\n\n", "\n".join(A) + "\n\n\t\n\n", SGML + "\n"])
def test_blank_lines_at_the_end_are_no_segments(write, after_output, reference):
    texts, references = read(write, "a\nb\nc\n" + after_output, reference)
    assert (texts, references[0]) == (["a", "b", "c"], A)


def test_an_empty_last_translation_counts_but_a_missing_one_is_an_error(write):
    assert read(write, "a\n\n", "x\ny\n\n\n") == (["a", ""], [["x", "y"]])
    with pytest.raises(InputError, match="1 segments in .*out, but 2 in"):
        read(write, "a\n", "x\ny\n\n")


def test_blank_lines_after_references_on_consecutive_lines(write):
    assert read(write, "a\nb\n", "w\nx\ny\nz\n\n", per_segment=2)[1] == [["w", "y"], ["x", "z"]]


def wmt(in_suite, roles):
    """Documents of one segment each. `roles` maps an opening tag to whether it covers the test suites."""
    documents = []
    for number, is_suite in enumerate(in_suite):
        parts = (
            f"<{tag}><p>{segs([f'{tag[-2]} {number}'])}</p></{tag[:3]}>"
            for tag, covers_suites in roles.items()
            if covers_suites or not is_suite
        )
        mark = ' testsuite="t"' if is_suite else ""
        documents.append(f'<doc id="d{number}"{mark}>{"".join(parts)}</doc>')
    return f"<dataset>{''.join(documents)}</dataset>"


@given(
    in_suite=st.lists(st.booleans(), min_size=1, max_size=5).filter(lambda marks: not all(marks)),
    output_form=st.sampled_from(["whole", "without suites", "xml"]),
    reference_form=st.sampled_from(["xml", "xml without suites", "placeholders"]),
    blank=st.sampled_from(["", "\n"]),
)
def test_wmts_test_suites_are_left_out(write, in_suite, output_form, reference_form, blank):
    scored = [number for number, is_suite in enumerate(in_suite) if not is_suite]
    output = {
        "whole": "".join(f"X {number}\n" for number in range(len(in_suite))),
        "without suites": "".join(f"X {number}\n" for number in scored),
        "xml": wmt(in_suite, {'src lang="s"': True, 'hyp system="X"': True}),
    }[output_form]
    reference = wmt(in_suite, {'src lang="s"': True, 'ref translator="A"': reference_form == "xml"})
    if reference_form == "placeholders":
        lines = ("NO TRANSLATION AVAILABLE" if mark else f"A {i}" for i, mark in enumerate(in_suite))
        reference = "\n".join(lines) + "\n"
    expected = [f"X {number}" for number in scored], [[f"A {number}" for number in scored]]
    assert read(write, output + blank, reference + blank) == expected


def test_a_recipes_source_keeps_its_test_suites_without_references(write):
    path = write("all.xml", wmt([False, True, False], {'src lang="s"': True, 'ref translator="A"': True}))
    source = read_side(path, "source")
    assert source.texts == ["s 0", "s 1", "s 2"]
    assert read_references([path], source) == [["A 0", None, "A 2"]]


def test_a_placeholder_in_one_reference_leaves_the_other(write):
    references = read(write, "a\nb\n", "x\ny\n", "NO TRANSLATION AVAILABLE\nz\n")[1]
    assert references == [["x", "y"], [None, "z"]]


def test_one_system_of_several_is_chosen_by_name(write):
    roles = dict.fromkeys(['src lang="s"', 'ref translator="A"', 'hyp system="X"', 'hyp system="Y"'], True)
    everything = wmt([False, True], roles)
    assert read(write, everything, everything, systems=["Y"]) == (["Y 0"], [["A 0"]])
    for systems in ([], ["Z"]):
        with pytest.raises(InputError, match="'X', 'Y': choose one with --system"):
            read(write, everything, everything, systems=systems)


@pytest.mark.parametrize("prologue", ["", '<?xml version="1.0"?>\n'])
def test_cwmt_references_differ_in_their_site(write, prologue):
    def references(*documents):
        body = "".join(
            f'<DOC docid="{d}" sysid="ref" site="{site}">{segs(t)}</DOC>' for d, site, t in documents
        )
        return read(write, "a\nb\nc\n", f"{prologue}<refset>{body}</refset>")[1]

    assert references(("d", 1, A), ("d", 2, B)) == [A, B]
    assert references(("d", 1, A[:2]), ("e", 2, A[2:])) == [A]


def test_sgml_under_an_xml_declaration(write):
    content = (
        '<?xml version="1.0"?>\n<mteval>\n<tstset trglang="en" trglang="en">\n'
        '<DOC sysid="mine" docid="d" sysid="sys">\n<!-- <seg id="0">Gone</seg> -->\n'
        '<seg id="1">Salt & Pepper &amp; oil</seg>\n</doc>\n</tstset>\n</mteval>\n'
    )
    assert read(write, content, content, systems=["mine"]) == (
        ["Salt & Pepper & oil"],
        [["Salt & Pepper & oil"]],
    )
    with pytest.raises(InputError, match="not well-formed"):
        read_sides(write("cut-short", content[: content.index("</doc>")]), "source")


LOG = """2024-01-01 | INFO | fairseq_cli.generate | loading model(s)
S-10\t十
T-10\treference
H-10\t-0.2\tt@@ en
D-10\t-0.2\tten
P-10\t-0.1 -0.3
H-10\t-0.9\tsecond best
D-10\t-0.9\tsecond best
D-0\t-1e-05\t
""" + "".join(f"D-{number}\t-0.5\tline {number}\n" for number in range(9, 0, -1))


@pytest.mark.parametrize("kept", ["", "D-"], ids=["log", "grepped"])
def test_fairseq_generates_log_gives_the_best_outputs_in_order(write, kept):
    lines = [line for line in LOG.splitlines() if line.startswith(kept)] + ["Generate test with beam=5"]
    assert read(write, "\n".join(lines), "x\n" * 11)[0] == ["", *(f"line {n}" for n in range(1, 10)), "ten"]


@pytest.mark.parametrize(
    ("output", "reference", "message"),
    [
        ("D-0\t-1\ta\nD-2\t-1\tb\n", "x\ny\n", "lacks D-1"),
        ("D-0\t-1\ta\nD-1\t-1\tb\nD-0\t-1\tc\n", "x\ny\n", "line 3: D-0 appears twice"),
        ("a\nb\n", "T-1\ty\nT-0\tx\n", "ref0, line 1: this is fairseq-generate's log"),
    ],
)
def test_a_log_that_cannot_be_scored(write, output, reference, message):
    with pytest.raises(InputError, match=message):
        read(write, output, reference)


def read_source(path):
    return [line for batch in source_batches(path, "utf-8", 100) for line in batch]


SOURCES = [
    ("\n<srcset><doc docid=d>\n<seg id=1>甲</seg><seg id=2>乙</seg></doc></srcset>", ["甲", "乙"]),
    (WMT, ["源"] * 3),
    ("\n<b>甲\t乙\n\n", ["", "<b>甲\t乙", ""]),
    ("\n\n", ["", ""]),
]


@pytest.mark.parametrize(("content", "expected"), SOURCES)
def test_a_source_is_the_same_from_a_file_standard_input_or_a_pipe(write, monkeypatch, content, expected):
    assert list(read_source(write("source", content))) == expected
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert list(read_source(STDIN)) == expected
    reader, writer = os.pipe()
    os.write(writer, content.encode())
    os.close(writer)
    assert list(read_source(Path(f"/dev/fd/{reader}"))) == expected
    os.close(reader)


def test_plain_lines_are_streamed():
    lines = iter(["a", "b", "c"])
    assert next(source_lines(lines, STDIN)) == "a"
    assert list(lines) == ["b", "c"]


def test_xml_on_one_long_line_is_read_whole(write):
    content = f'<dataset><doc id="d"><src>{segs(["源" * 100] * 2000)}</src></doc></dataset>'
    assert list(read_source(write("source", content))) == ["源" * 100] * 2000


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
