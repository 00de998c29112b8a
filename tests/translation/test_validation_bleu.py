"""`--eval-bleu` gives the figure that `score` gives for the same output as text."""

from collections import Counter

import pytest
import sacrebleu

from fairseq_syntax.data.text_store import binarize_text
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import learn_subwords, load_subwords
from tests.recipes.resolving import resolved
from tests.study.test_plans import plan
from tests.support import make_batch, make_trainer

CHINESE = (
    ["他昨天在图书馆借了三本历史书。", "我们明天去 New York 看朋友。"],
    ["他昨日在图书室借了两本历史书。", "我们后天去 New York 看老朋友。"],
)
ENGLISH = (
    ["“It's 10:30,” she said to Zoë.", "We don't know (yet)."],
    ["“it's 10:30,” he said to Zoë.", "We don't care (yet)."],
)


@pytest.mark.parametrize("suffix", [".codes", ".model"])
@pytest.mark.parametrize(
    ("lang", "texts", "flags", "options"),
    [
        ("zh", CHINESE, {}, {"tokenize": "zh"}),
        ("zh", CHINESE, {"eval_bleu_tokenize": "char"}, {"tokenize": "char"}),
        ("en", ENGLISH, {}, {}),
        ("en", ENGLISH, {"eval_bleu_lowercase": True}, {"lowercase": True}),
    ],
)
def test_it_is_sacrebleus_on_the_text(tmp_path, monkeypatch, suffix, lang, texts, flags, options):
    references, outputs = texts
    segmenter = Segmenter(lang, "reversible")
    words = Counter(word for line in references + outputs for word in segmenter.split(line))
    learn_subwords(words, 5 if suffix == ".codes" else 60, tmp_path / f"subwords{suffix}", any_text=True)
    model = load_subwords(tmp_path / f"subwords{suffix}")
    write_lines(tmp_path / "source", ["a", "b"])
    write_lines(tmp_path / "target", (" ".join(segmenter.split(line)) for line in references))
    splits = dict.fromkeys(["train", "valid"], (tmp_path / "source", tmp_path / "target"))
    binarize_text(
        tmp_path / "bin", ("xx", lang), splits, required=((), model.all_subwords()), models=(None, model)
    )

    trainer = make_trainer(tmp_path / "bin", "transformer", eval_bleu=True, **flags)
    subwords = [" ".join(model.encode(segmenter.split(line))) for line in outputs]
    rows = [trainer.task.tgt_dict.encode_line(line, add_if_not_exist=False) for line in subwords]
    batch = make_batch(trainer, range(2), "valid")
    monkeypatch.setattr(
        trainer.task, "inference_step", lambda *_: [[{"tokens": rows[row]}] for row in batch["id"]]
    )
    expected = sacrebleu.corpus_bleu(outputs, [references], **options).score
    assert 20 < expected < 90
    assert trainer.valid_step(batch)["bleu"] == pytest.approx(expected, abs=0.01)


def test_a_recipes_scoring_reaches_it():
    def flags(*changes):
        steps = plan(resolved("demo", ["scoring={lowercase: true, metric: multi-bleu}", *changes]))
        found = steps["systems.baseline.seed1.train"].call.arguments["flags"]
        return {flag: value for flag, value in found.items() if flag.startswith("eval_bleu_")}

    assert flags() == {}
    assert flags("train.eval_bleu=true") == {"eval_bleu_lowercase": True, "eval_bleu_tokenize": "none"}
