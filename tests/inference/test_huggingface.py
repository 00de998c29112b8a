"""Hugging Face's translators in and out. Every expected score and line is transformers' own."""

import json
import math
import pickle
import shutil
import zipfile
from functools import cache

import pytest
import torch
from fairseq import checkpoint_utils
from fairseq.data import Dictionary
from fairseq.sequence_generator import SequenceGenerator

import fairseq_syntax
from benchmarks import translators
from benchmarks.translators import largest_difference, open_translator, our_log_probs, their_log_probs
from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.data.text_store import binarize_text
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.folder import SIDES, ModelSettings
from fairseq_syntax.inference.huggingface.importing import import_translator
from fairseq_syntax.inference.huggingface.languages import check_direction, code_for
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.models.finetuning import shape_flags
from fairseq_syntax.models.method import Source
from fairseq_syntax.modules.loss import logged_means
from fairseq_syntax.recipes.flags import TRANSLATION
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.alignment import align
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.layers import sentence_layers
from tests.models.saved import saved_model
from tests.support import make_batch, trainer_for

LANGS = "zh", "en"
BASELINE, SHARE_EQUAL, STACK_HIDDEN = (
    "transformer_syntax",
    "transformer_share_equal",
    "transformer_stack_hidden",
)
TAGS = [">>fra<<", ">>eng<<"]
# Each has its class, and the options of its tokenizer and of its config.
VARIANTS = {
    "marian": ("marian", {}, {}),
    "marian-tagged": ("marian", {"tags": TAGS, "target_lang": "mul"}, {"tie_word_embeddings": False}),
    "marian-separate": ("marian", {"separate_vocabs": True}, {"share_encoder_decoder_embeddings": False}),
    "m2m100": ("m2m100", {}, {}),
    "nllb": ("nllb", {}, {}),
    "nllb-early": ("nllb", {"legacy_behaviour": True}, {}),
    "mbart50": ("mbart50", {}, {}),
}
ODD_PAIRS = [("ＡＢ①　鑫垚 老师…", "Ünknown ﬁ  ☃ teacher."), ("老师" * 9, "The")]


@pytest.fixture(scope="module")
def pairs(corpus):
    return list(zip(*(read_lines(corpus / f"train.raw.{lang}") for lang in LANGS), strict=True))


@pytest.fixture(scope="module")
def sample(pairs):
    return [*pairs[:4], *ODD_PAIRS]


@pytest.fixture(scope="module")
def made(pairs, tmp_path_factory):
    """A function from a variant to transformers' folder, and the model folder that it becomes."""

    @cache
    def subwords(tool):
        return translators.learn_model([line for pair in pairs for line in pair], tool)

    @cache
    def make(variant):
        kind, options, config = VARIANTS[variant]
        theirs = tmp_path_factory.mktemp(variant)
        if kind == "marian":
            tokenizer = translators.marian_tokenizer(theirs, pairs, **options)
        else:
            model = subwords("unigram" if kind == "mbart50" else "bpe")
            tokenizer = translators.multilingual_tokenizer(theirs, kind, model, **options)
        tokenizer.save_pretrained(theirs)
        shape = translators.shape(16, 2, 2, 64) | {"init_std": 0.2} | config
        translators.random_model(kind, tokenizer, **shape).save_pretrained(theirs)
        ours = tmp_path_factory.mktemp("packed") / "model"
        import_translator(str(theirs), LANGS, ours)
        return theirs, ours

    return make


def expected(folder, variant, sample):
    return their_log_probs(folder, VARIANTS[variant][0], sample, TAGS[1] if "tagged" in variant else "")


@pytest.fixture(scope="module")
def started(made, corpus, tmp_path_factory):
    """A function to a trainer that has loaded a variant, with raw text and trees in the model's subwords."""

    @cache
    def data_bin(folder):
        out = tmp_path_factory.mktemp("data") / "bin"
        models = [load_subwords(folder / f"{side}.tokenizer", raw=True) for side in SIDES]
        files = tuple(corpus / f"valid.raw.{lang}" for lang in LANGS)
        dictionaries = tuple(folder / f"dict.{lang}.txt" for lang in LANGS)
        binarize_text(out, LANGS, {"train": files, "valid": files}, dictionaries=dictionaries, models=models)
        trees = [
            align(tree, models[0].encode(["".join(tree.words)]))
            for tree in read_trees(corpus / "valid.conllu")
        ]
        assert {tree.by for tree in trees} <= {"offsets", "words"}
        for kind in ("auto", "gold"):
            binarize_trees(out, LANGS, "ud", kind, "train", sentence_layers(tree[:2] for tree in trees))
        return out

    def start(variant, arch, **flags):
        checkpoint = made(variant)[1] / "model.pt"
        own = {"arch": arch, "finetune_from_model": checkpoint, "save_dir": checkpoint.parent / "none"}
        own |= {"cpu": True, "precision": "fp32", "max_tokens": 400, "lr": 0.01, "label_smoothing": 0.1}
        flags = TRANSLATION | shape_flags(read_state(checkpoint)) | own | flags
        trainer = trainer_for(data_bin(checkpoint.parent), flags)
        checkpoint_utils.load_checkpoint(trainer.cfg.checkpoint, trainer)
        return trainer

    return start


def packed(trainer, origin, folder):
    trainer.save_checkpoint(
        str(folder / "last.pt"), {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}}
    )
    settings = ModelSettings.load(origin)
    segmenters = tuple(map(settings.segmenter, SIDES))
    subwords = tuple(origin / settings.translation.subword_file(side) for side in SIDES)
    pack_translator([folder / "last.pt"], origin, segmenters, subwords, folder / "model", beam=2)
    return folder / "model"


@pytest.mark.parametrize("variant", VARIANTS)
def test_scores_are_those_of_transformers_in_and_out(variant, made, sample, tmp_path):
    theirs, ours = made(variant)
    wanted = expected(theirs, variant, sample)
    assert largest_difference(our_log_probs(ours, sample), wanted) < 1e-4
    assert fairseq_syntax.load(ours).export("transformers", tmp_path / "back") is None
    assert largest_difference(expected(tmp_path / "back", variant, sample), wanted) < 1e-6


@pytest.mark.parametrize("variant", ["marian-tagged", "nllb", "nllb-early", "mbart50"])
def test_ctranslate2_scores_and_searches_alike(variant, made, sample, tmp_path):
    theirs, ours = made(variant)
    model = fairseq_syntax.load(ours)
    fast = model.export("ctranslate2", tmp_path / "fast")
    assert largest_difference(our_log_probs(fast.folder, sample), expected(theirs, variant, sample)) < 1e-4
    lines = [source for source, _ in sample[:4]]
    assert fast.translate(lines, beam=1, max_length=6) == model.translate(lines, beam=1, max_length=6)


@pytest.mark.parametrize("variant", ["marian", "marian-tagged", "m2m100", "nllb-early", "mbart50"])
def test_the_model_cards_code_writes_the_folders_lines(
    variant, made, sample, tmp_path, monkeypatch, unmended
):
    """Greedy, and up to the model's limit: random weights never end a sentence."""
    ours = shutil.copytree(made(variant)[1], tmp_path / "model")
    settings = ModelSettings.load(ours)
    settings.translation.beam = 1
    settings.save(ours)
    model = fairseq_syntax.load(ours)
    model.export("transformers", tmp_path / "back")
    monkeypatch.chdir(tmp_path / "back")
    card = {}
    exec((tmp_path / "back/README.md").read_text().split("```")[1].removeprefix("python"), card)
    forced = card["model"].generation_config.forced_bos_token_id is not None
    card["model"].generation_config.update(max_length=10 + forced)
    lines = [source for source, _ in sample[:4]]
    found = model.translate(lines, max_length=8)
    assert all(found)
    assert found == card["translate"](lines)


@pytest.mark.parametrize("variant", ["m2m100", "nllb", "mbart50"])
def test_the_subword_file_gives_the_tokenizers_numbers_anywhere(variant, made, sample, tmp_path):
    theirs, ours = made(variant)
    tokenizer = open_translator(theirs, variant)[0]
    moved = shutil.copy(ours / "source.tokenizer", tmp_path / "zh.tokenizer")
    model = pickle.loads(pickle.dumps(load_subwords(moved, raw=True)))
    dictionary = Dictionary.load(str(ours / "dict.zh.txt"))
    for line in (line for pair in sample for line in pair):
        numbers = list(map(dictionary.index, model.encode([line])))
        assert numbers == tokenizer(line, add_special_tokens=False).input_ids
    assert not {"</s>", "<pad>", "<s>"} & set(model.encode(["a </s> b<pad><s>"]))
    tag = tokenizer.convert_ids_to_tokens(tokenizer("").input_ids[0])
    assert model.decode([tag, *model.encode(["The teacher"]), tag, dictionary[len(dictionary) - 1]]) == [
        "The teacher"
    ]


def test_a_token_that_was_added_to_a_tokenizer_stays_whole(made, tmp_path):
    tokenizer, model = open_translator(made("marian")[0], "marian")
    tokenizer.add_tokens(["师昨"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    for part in (tokenizer, model):
        part.save_pretrained(tmp_path / "theirs")
    import_translator(str(tmp_path / "theirs"), LANGS, tmp_path / "ours")
    pairs = [("老师昨天阅读", "The teacher")]
    assert "师昨" in tokenizer.tokenize(pairs[0][0])
    wanted = expected(tmp_path / "theirs", "marian", pairs)
    assert largest_difference(our_log_probs(tmp_path / "ours", pairs), wanted) < 1e-4


@pytest.mark.parametrize("variant", ["marian-tagged", "nllb-early", "mbart50"])
@pytest.mark.parametrize(
    ("arch", "flags"),
    [
        (BASELINE, {"methods": "gcn,lisa,linearized", "left_pad_target": True}),
        (SHARE_EQUAL, {"left_pad_source": False}),
        (STACK_HIDDEN, {}),
    ],
)
def test_each_architecture_starts_with_the_loss_of_transformers(variant, arch, flags, made, started, corpus):
    trainer = started(variant, arch, **flags)
    pairs = list(zip(*(read_lines(corpus / f"valid.raw.{lang}") for lang in LANGS), strict=True))[:6]
    log = trainer.criterion(trainer.model.eval(), make_batch(trainer, range(6)))[2]
    wanted = -sum(map(sum, expected(made(variant)[0], variant, pairs)))
    assert summed(log, "nll_loss") == pytest.approx(wanted, rel=1e-5)


def summed(log, name):
    (mean,) = (mean for mean in logged_means([log]) if mean.name == name)
    return float(mean.value * mean.weight) * math.log(2)


def test_a_treebanks_sentences_get_the_states_of_the_translators_pass(started):
    trainer = started("nllb-early", SHARE_EQUAL)
    encoder = trainer.model.eval().encoder
    source = Source.of(make_batch(trainer)["net_input"]["src_tokens"], encoder.padding_idx)
    states = encoder.encode(source)[1]
    torch.testing.assert_close(encoder.parser_states(source)[source.mask], states[source.mask])


@pytest.mark.parametrize(
    ("variant", "arch", "flags"),
    [
        ("marian", BASELINE, {"optimizer": "adam", "precision": "bf16"}),
        ("marian", SHARE_EQUAL, {"optimizer": "muon", "tree_source": "both", "mix_lengths": True}),
        ("marian-tagged", SHARE_EQUAL, {"optimizer": "muon", "report_accuracy": True}),
        ("nllb", SHARE_EQUAL, {"optimizer": "muon", "precision": "bf16"}),
        ("mbart50", BASELINE, {"optimizer": "adam"}),
    ],
)
def test_a_finetuned_model_goes_back_exactly(variant, arch, flags, made, started, sample, tmp_path):
    trainer = started(variant, arch, weight_decay=0.1, guided_alignment=0.3, **flags)
    for _ in range(3):
        trainer.train_step([make_batch(trainer)])
    theirs, ours = made(variant)
    tuned = packed(trainer, ours, tmp_path)
    fairseq_syntax.load(tuned).export("transformers", tmp_path / "back")
    wanted = expected(tmp_path / "back", variant, sample)
    assert largest_difference(our_log_probs(tuned, sample), wanted) < 1e-4
    assert largest_difference(expected(theirs, variant, sample), wanted) > 0.1
    assert "for 3 updates" in (tmp_path / "back/README.md").read_text()
    before, after = (
        open_translator(folder, VARIANTS[variant][0])[1] for folder in (theirs, tmp_path / "back")
    )
    assert type(after) is type(before)
    if variant.startswith("marian"):
        decoder = after.model.decoder
        assert torch.equal(decoder.embed_positions.weight, before.model.decoder.embed_positions.weight)
        assert not decoder.embed_tokens.weight[after.config.decoder_start_token_id].any()


def test_fairseqs_search_and_an_ensemble_need_no_tag(made, started, corpus, tmp_path):
    """fairseq-generate and validation BLEU take this step."""
    theirs, ours = made("nllb")
    trainer = started("nllb", STACK_HIDDEN)
    batch = make_batch(trainer, range(1))
    task = trainer.task
    generator = SequenceGenerator([trainer.model], task.tgt_dict, beam_size=1, max_len_b=6)
    ((best,),) = task.inference_step(generator, [trainer.model], batch)
    line = next(read_lines(corpus / "valid.raw.zh"))
    tokenizer, model = open_translator(theirs, "nllb")
    forced = {"forced_bos_token_id": tokenizer.convert_tokens_to_ids("eng_Latn"), "max_new_tokens": 7}
    (wanted,) = model.generate(**tokenizer(line, return_tensors="pt"), **forced)
    assert best["tokens"][:-1].tolist() == wanted[2:].tolist()

    together = fairseq_syntax.load([ours, packed(trainer, ours, tmp_path)])
    (log_probs,) = expected(theirs, "nllb", [(line, "The teacher")])
    score = sum(log_probs) / len(log_probs) / math.log(2)
    assert together.score([line], ["The teacher"]) == pytest.approx([score], abs=1e-4)
    with pytest.raises(InputError, match="stack-hidden cannot be exported"):
        fairseq_syntax.load(tmp_path / "model").export("transformers", tmp_path / "back")


def test_a_tag_is_not_lost_in_silence(started):
    with pytest.raises(InputError, match="translates with --target-tag eng_Latn, and this model does not"):
        started("nllb", BASELINE, target_tag=None)


@pytest.mark.parametrize(
    ("lang", "codes", "code"),
    [
        ("zh", "yue_Hant zho_Hant zho_Hans", "zho_Hans"),
        ("zh-TW", "yue_Hant zho_Hans zho_Hant", "zho_Hant"),
        ("zh_CN", "zho_Hant zho_Hans", "zho_Hans"),
        ("zho_Hans", "en_XX zh_CN", "zh_CN"),
        ("zh-TW", "en zh", "zh"),
        ("zh", "yue cmn cmn_Hant cmn_Hans", "cmn_Hans"),
        ("ar", "ary_Arab arb_Arab arz_Arab", "arb_Arab"),
        ("fa", "prs_Arab pes_Arab", "pes_Arab"),
        ("ko", "kor_Hang jpn_Jpan", "kor_Hang"),
        ("ukr", "ru_RU uk_UA", "uk_UA"),
        ("ace-arab", "ace_Latn ace_Arab", "ace_Arab"),
    ],
)
def test_a_language_finds_the_models_code(lang, codes, code):
    assert code_for(lang, codes.split()) == code


def test_a_language_or_direction_that_the_model_lacks_is_refused():
    with pytest.raises(InputError, match="it has srp_Cyrl, not sr-Latn"):
        code_for("sr-Latn", ["srp_Cyrl", "hrv_Latn"])
    with pytest.raises(InputError, match="it has no language source text"):
        code_for("source text", ["en", "zh"])
    for stated in [("zho", "eng"), ("mul", "en"), ("zh+ja", "gem"), (None, None)]:
        check_direction(("zh-TW", "en"), stated)
    for stated in [("eng", "zho"), ("de", "en"), ("en", "ROMANCE"), ("zho", "deu")]:
        with pytest.raises(InputError, match=f"it translates {stated[0]} to {stated[1]}, not zh to en"):
            check_direction(LANGS, stated)


def test_pack_takes_the_models_search_and_keeps_the_script(cli, made, tmp_path):
    theirs = shutil.copytree(made("nllb")[0], tmp_path / "theirs")
    change_json(theirs / "generation_config.json", num_beams=3, length_penalty=0.6, _from_model_config=False)
    assert cli("pack", theirs, "-s", "zh-TW", "-t", "de", "--out", tmp_path / "ours").code == 0
    settings = ModelSettings.load(tmp_path / "ours").translation
    assert (settings.beam, settings.lenpen) == (3, 0.6)
    flags = shape_flags(read_state(tmp_path / "ours/model.pt"))
    assert (flags["source_tag"], flags["target_tag"]) == ("zho_Hant", "deu_Latn")
    assert len(set(fairseq_syntax.load(tmp_path / "ours").score(["老師", "老师"], ["The", "The"]))) == 2


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ({"model_type": "nllb-moe"}, "-s zh -t en", "it is a nllb-moe model, and only Marian"),
        ({"model_type": "t5"}, "-s zh -t en", "it is a t5 model, and only Marian"),
        ({"encoder_layers": 3}, "-s zh -t en", "is not whole: it has no model.encoder.layers.2."),
        ({}, "-s en -t zh", "it translates zho to mul, not en to zh"),
        ({}, "-s zh -t de", "it has no language de"),
        ({}, "-s zh", "needs -s and -t"),
        ({}, "-s zh -t en --source-segmenter jieba", "takes no --source-segmenter"),
    ],
)
def test_pack_refuses_in_one_line(config, options, message, cli, made, tmp_path):
    theirs = shutil.copytree(made("marian-tagged")[0], tmp_path / "theirs")
    change_json(theirs / "config.json", **config)
    code, _, err = cli("pack", theirs, *options.split(), "--out", tmp_path / "ours")
    assert (code, err.count("\n")) == (1, 1)
    assert message in err
    assert list(tmp_path.iterdir()) == [theirs]


def test_an_old_checkpoint_loads_and_no_code_of_a_model_runs(made, sample, tmp_path):
    theirs, ran = shutil.copytree(made("marian")[0], tmp_path / "theirs"), tmp_path / "ran"
    weights = open_translator(theirs, "marian")[1].state_dict()
    (theirs / "model.safetensors").unlink()
    (theirs / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    change_json(
        theirs / "config.json", auto_map={"AutoConfig": "own.Config", "AutoModelForSeq2SeqLM": "own.Model"}
    )
    torch.save(weights | {"more": Payload(ran)}, theirs / "pytorch_model.bin")
    with pytest.raises(InputError, match="holds more than weights"):
        import_translator(str(theirs), LANGS, tmp_path / "ours")
    torch.save(weights, theirs / "pytorch_model.bin")
    import_translator(str(theirs), LANGS, tmp_path / "ours")
    wanted = expected(made("marian")[0], "marian", sample)
    assert largest_difference(our_log_probs(tmp_path / "ours", sample), wanted) < 1e-4
    assert not ran.exists()


def test_a_damaged_subword_file_is_refused(made, tmp_path):
    path = shutil.copy(made("marian")[1] / "source.tokenizer", tmp_path / "zh.tokenizer")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("../outside.json", "{}")
    for content in (path.read_bytes(), path.read_bytes()[:-100]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="is cut off, or is not a tokenizer"):
            load_subwords(path, raw=True)


def test_an_export_that_would_be_another_model_is_refused(made, started, corpus, tmp_path):
    ours, own = made("marian")[1], tmp_path / "own"
    checkpoint = saved_model(corpus / "bin", tmp_path / "own.pt", "transformer")[1]
    segmenters = tuple(Segmenter(lang, "spaces") for lang in LANGS)
    pack_translator([checkpoint], corpus / "bin", segmenters, (corpus / "zh.codes", corpus / "en.codes"), own)
    rotary = packed(started("marian", BASELINE, rotary_positions=True), ours, tmp_path)
    for folder, to, message in [
        (ours, "fairseq", "plain fairseq has no --start-from-pad"),
        (rotary, "transformers", "this model's --rotary-positions is not that of"),
        (own, "transformers", "did not start from a Hugging Face translator"),
    ]:
        with pytest.raises(InputError, match=message):
            fairseq_syntax.load(folder).export(to, tmp_path / "out")
        assert not (tmp_path / "out").exists()
