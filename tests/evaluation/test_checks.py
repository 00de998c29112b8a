"""Text that would give a misleading score is refused, and the settings that the message names do fit."""

import json

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.evaluation.bleu import Scorer
from fairseq_syntax.evaluation.checks import check_before_training, expected_output
from fairseq_syntax.text.segmenters import Segmenter

RAW = "the miller's mule didn't like the \"new\" cart."
MOSES = "the miller 's mule didn 't like the \" new \" cart ."
ESCAPED = "the miller &apos;s mule didn &apos;t like the &quot; new &quot; cart ."
PENN = "the miller 's mule did n't like the \" new \" cart ."
CHINESE = "我们明天早上去市场买水果。"
SEGMENTED = "我们 明天 早上 去 市场 买 水果 。"
MULTI_BLEU = ["--metric", "multi-bleu"]
BY_MOSES = [*MULTI_BLEU, "--tokenize", "moses"]


@pytest.mark.parametrize(
    ("output", "reference", "flags", "cause", "remedy"),
    [
        (RAW.replace("mule", "mu@@ le"), RAW, [], "hyp is split into subwords ('mu@@')", "--post-process"),
        ("▁the ▁mu le", "the mule", [], "hyp is split into subwords", "--post-process"),
        (RAW, RAW.replace("mule", "mu@@ le"), [], "ref is split into subwords", "--post-process"),
        (RAW, MOSES, [], 'ref is tokenised ("miller \'s")', "--tokenize moses"),
        (PENN, RAW, [], "hyp is tokenised", "--metric multi-bleu"),
        (RAW, ESCAPED, [], "ref has a tokeniser's escapes", "--tokenize moses"),
        (ESCAPED, ESCAPED, [], "hyp has a tokeniser's escapes", "--metric multi-bleu"),
        (MOSES, ESCAPED, MULTI_BLEU, "the tokenisation differs", "one tool"),
        (MOSES, PENN, [], "the tokenisation differs", "one tool"),
        (RAW, PENN, BY_MOSES, "the tokenisation differs", "one tool"),
        ("it is late.", "it is late .", MULTI_BLEU, "ref is tokenised", "--tokenize moses"),
        (RAW, RAW, MULTI_BLEU, "ref is raw ('cart.')", "--tokenize moses"),
        (CHINESE, SEGMENTED, MULTI_BLEU, "ref is split more finely", "--tokenize zh"),
        (CHINESE, CHINESE, ["--metric", "mteval-v13a"], "ref is not segmented", "--tokenize zh"),
    ],
)
def test_a_misleading_score_is_refused_unless_forced(cli, write, output, reference, flags, cause, remedy):
    hyp, ref = write("hyp", output), write("ref", reference)
    for command in (["score", hyp], ["compare", hyp, hyp]):
        done = cli(*command, "--ref", ref, *flags)
        assert (done.code, done.out) == (1, "")
        assert cause in done.err
        assert remedy in done.err
    assert cli("score", hyp, "--ref", ref, *flags, "--force").code == 0


@pytest.mark.parametrize(
    ("output", "reference", "flags"),
    [
        (RAW, RAW, BY_MOSES),
        (RAW, MOSES, BY_MOSES),
        (RAW, ESCAPED, BY_MOSES),
        (MOSES, ESCAPED, BY_MOSES),
        (ESCAPED, ESCAPED, MULTI_BLEU),
        (PENN, PENN, MULTI_BLEU),
        (PENN, PENN, []),
        (RAW, RAW, [*MULTI_BLEU, "--tokenize", "none"]),
        (RAW, PENN, ["--tokenize", "char"]),
        ("yes , it is late .", "yes, it is late.", []),
        ("Il est tard : tu viens ?", "Il est tard : tu viens ?", []),
        (CHINESE, SEGMENTED, []),
        (SEGMENTED, SEGMENTED, MULTI_BLEU),
        (CHINESE, CHINESE, ["--metric", "mteval-v13a", "--tokenize", "zh"]),
    ],
)
def test_the_same_sentence_scores_100_with_settings_that_fit(cli, write, output, reference, flags):
    done = cli("score", write("hyp", output), "--ref", write("ref", reference), *flags, "--json")
    assert done.code == 0, done.err
    assert json.loads(done.out)["bleu"] == pytest.approx(100)


def test_a_stray_mark_is_text(cli, write):
    path = write("text", "write to me@@ soon.\n" + "it is late.\n" * 200)
    assert cli("score", path, "--ref", path).code == 0


@pytest.mark.parametrize(
    ("corpus_text", "tool", "reference", "options", "message"),
    [
        (RAW, "moses", RAW, {}, None),
        (PENN, "spaces", PENN, {}, None),
        (RAW, "spaces", RAW, {}, None),
        (ESCAPED, "spaces", ESCAPED, {"metric": "multi-bleu"}, None),
        (MOSES, "spaces", RAW, {"metric": "multi-bleu", "tokenize": "moses"}, None),
        (RAW, "moses", ESCAPED, {"metric": "multi-bleu", "tokenize": "moses"}, None),
        (MOSES, "spaces", RAW, {}, "the output, .* is tokenised .* scoring.tokenize: moses"),
        (PENN, "moses", PENN, {}, "the reference of news is tokenised .* target.segmenter: spaces"),
        (PENN, "moses", RAW, {}, "the output, .* is tokenised"),
        (RAW, "moses", ESCAPED, {}, "escapes .* scoring.metric: multi-bleu"),
        (RAW, "moses", RAW, {"metric": "multi-bleu"}, "is raw .* scoring.tokenize: moses"),
        ("the mu@@ le .", "spaces", "the mule .", {}, "subwords"),
    ],
)
def test_a_recipe_is_checked_by_its_training_text(write, corpus_text, tool, reference, options, message):
    target = Segmenter("en", tool)
    output = expected_output(write("train", " ".join(target.split(corpus_text))), target)
    arguments = "news", Scorer([[reference]], **options), output
    if message:
        with pytest.raises(InputError, match=message):
            check_before_training(*arguments)
    else:
        assert check_before_training(*arguments) is None
