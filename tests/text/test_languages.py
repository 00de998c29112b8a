from itertools import islice

import pytest

from fairseq_syntax.text.languages import chinese_variant, script_mismatch
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.trees.conll import read_trees

SIMPLIFIED = ["我们学习汉语。", "这个问题很难。", "他说他没有时间。"]
TRADITIONAL = ["我們學習漢語。", "這個問題很難。", "他說他沒有時間。"]
ENGLISH = ["We learn.", "It is hard.", "He has no time."]


@pytest.mark.parametrize(
    ("lines", "lang", "script"),
    [
        (ENGLISH, "zh-CN", "Latin"),
        (SIMPLIFIED, "en", "Han"),
        (["猫が好きです。"], "zh", "Japanese"),
        (["Да."], "de", "Cyrillic"),
    ],
)
def test_text_in_another_script(lines, lang, script):
    assert f"in {script} script" in script_mismatch(lines, lang)


@pytest.mark.parametrize(
    ("lines", "lang"),
    [
        (["我用 Microsoft Visual Studio Code。"], "zh"),
        ([*ENGLISH, "The word 茶 means tea."], "en"),
        (["東京"], "ja"),
        (SIMPLIFIED, "src"),
        (["", "123"], "zh"),
    ],
)
def test_no_alarm_without_clear_signs(lines, lang):
    assert script_mismatch(lines, lang) is None


def test_simplified_and_traditional():
    samples = SIMPLIFIED, TRADITIONAL, SIMPLIFIED + TRADITIONAL, ENGLISH, ["台上有人。"]
    assert list(map(chinese_variant, samples)) == ["Simplified", "Traditional", None, None, None]


def test_real_corpora_raise_no_alarm_unless_swapped(shared):
    patterns = {"zh": ["*.zh", "*.zh.txt*"], "en": ["*.en", "*.en.txt*"]}
    for lang, other in (("zh", "en"), ("en", "zh")):
        paths = [path for pattern in patterns[lang] for path in (shared / "data").rglob(pattern)]
        assert paths
        for path in paths:
            lines = list(islice(read_lines(path), 500))
            assert script_mismatch(lines, lang) is None and script_mismatch(lines, other), path
            assert chinese_variant(lines) == ("Simplified" if lang == "zh" else None), path


@pytest.mark.parametrize(
    ("treebank", "variant"),
    [
        ("GSD-r1.4", "Traditional"),
        ("PUD", "Traditional"),
        ("GSDSimp", "Simplified"),
        ("Beginner", "Simplified"),
    ],
)
def test_the_script_of_real_treebanks(shared, treebank, variant):
    path = min((shared / "data/dependency" / f"UD_Chinese-{treebank}").rglob("*.conllu*"))
    assert chinese_variant(" ".join(tree.words) for tree in islice(read_trees(path), 200)) == variant
