"""Each method against its paper's formula, and against stock fairseq where it should change nothing."""

import math
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fairseq_syntax
from fairseq_syntax.data.batches import parsed_input
from fairseq_syntax.errors import InputError
from fairseq_syntax.inference.export import stock_state
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.models import method
from fairseq_syntax.models.method import Method, Source
from fairseq_syntax.models.methods.gcn import GraphLayer
from fairseq_syntax.models.methods.tree_features import TreeFeatures
from fairseq_syntax.models.pretrained_parser import PretrainedParser
from fairseq_syntax.modules.loss import Loss, Score
from fairseq_syntax.modules.positions import rotate
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.tree import Tree
from tests.support import STOCK, make_batch, make_trainer, trees

NAMES = {"labels": ["subword", "nsubj", "obj", "acl:relcl"], "tags": ["NOUN"]}


@st.composite
def sources(draw):
    """A padded sentence, its word tree, and the positions of each word's subwords."""
    tree = draw(trees())
    counts = [draw(st.integers(1, 3)) for _ in tree.words]
    left, right = draw(st.sampled_from([(0, 0), (2, 0), (0, 3)]))
    mask = np.array([[False] * left + [True] * (sum(counts) + 1) + [False] * right])
    ends = np.cumsum(counts) + left
    inputs = parsed_input([(tree, [["x"] * count for count in counts])], mask, NAMES)
    source = Source(torch.from_numpy(mask).long(), torch.from_numpy(mask), inputs)
    return source, tree, [range(end - count, end) for end, count in zip(ends, counts, strict=True)]


@pytest.fixture(scope="module")
def methods(data_bin):
    names = "pascal,label-features,linearized"
    return make_trainer(
        data_bin, "transformer_syntax", methods=names, pascal_variance=2
    ).model.encoder.methods


@given(case=sources())
def test_pascal_centres_a_normal_density_on_the_middle_of_the_parent_word(methods, case):
    source, tree, spans = case
    scales = methods["pascal"].eval().scales(source)[0]
    for word, head in enumerate(tree.heads):
        middle = np.mean(spans[head - 1 if head else word])
        expected = [
            math.exp(-((key - middle) ** 2) / 4) / math.sqrt(4 * math.pi) for key in range(len(scales))
        ]
        for subword in spans[word]:
            assert scales[subword].tolist() == pytest.approx(expected, abs=1e-6)


def test_pascal_ignores_parents_in_training_and_leaves_half_the_heads_alone(methods):
    words = ["x"] * 400
    tree = Tree(words, [*range(2, 401), 0], *[[None] * 400] * 3)
    mask = np.ones((1, 401), dtype=bool)
    source = Source(torch.ones(1, 401), torch.from_numpy(mask), parsed_input([(tree, words)], mask, NAMES))
    torch.manual_seed(1)
    plain, scaled = methods["pascal"].train().attend(torch.ones(1, 2, 401, 401), source)[0]
    assert (plain == 1).all()
    assert (scaled == 1).all(dim=1).float().mean() == pytest.approx(0.3, abs=0.07)


@given(case=sources())
def test_tree_features_count_words_and_reach_every_subword(case):
    source, tree, spans = case
    found = torch.stack(TreeFeatures.features(source), dim=2)[0].tolist()
    for word, (span, head) in enumerate(zip(spans, tree.heads, strict=True), 1):
        tag, label = (
            NAMES[layer].index(name) + 1 if name in NAMES[layer] else 0
            for layer, name in (("tags", tree.tags[word - 1]), ("labels", tree.labels[word - 1]))
        )
        distance = int(math.copysign(min(abs(head - word).bit_length(), 6), head - word)) if head else 0
        depth, above = 0, word
        while above and (above := tree.heads[above - 1]) is not None:
            depth += 1
        assert found[span.start : span.stop] == [[tag, label, min(depth, 9), distance + 6]] * len(span)


@given(case=sources())
def test_each_subword_has_its_words_relation_and_tag_and_its_own_place(methods, case):
    source, tree, spans = case
    labels, tags, places = (table.weight for table in methods["label-features"].tables)
    embedded = torch.randn(1, source.mask.size(1), 32)
    found = methods["label-features"].embed(embedded, source)
    assert torch.equal(found[:, :, :26], embedded[:, :, :26])
    for span, label, tag in zip(spans, tree.labels, tree.tags, strict=True):
        for subword in span:
            place = 2 * (subword == span[0]) + (subword == span[-1])
            expected = labels[NAMES["labels"].index(label) + 1], tags[int(bool(tag))], places[place]
            assert torch.equal(found[0, subword, 26:], torch.cat(expected))


@given(case=sources())
def test_a_graph_layer_sums_gated_messages_over_the_neighbours(case):
    source, layer = case[0], GraphLayer(4, labels=4, edge_dropout=0.5).eval()
    torch.nn.init.normal_(layer.label_biases.weight)
    heads, labels = source.tree["heads"], source.tree["labels"]
    states = torch.randn(1, heads.size(1), 4)
    own, downward, upward = layer.messages(states[0]).chunk(3, dim=1)
    messages = [[message] for message in own]
    for token, (head, label) in enumerate(zip(heads[0], labels[0], strict=True)):
        if head >= 0:
            down_bias, up_bias = layer.label_biases.weight[label + 1].chunk(2)
            messages[token].append(downward[head] + down_bias)
            messages[head].append(upward[token] + up_bias)
    expected = [sum(message[:-1] * message[-1].sigmoid() for message in received) for received in messages]
    torch.testing.assert_close(layer(states, heads, labels)[0], torch.stack(expected).relu())


@given(case=sources())
def test_the_linearized_distances_give_the_tree_back(methods, case):
    source, tree, spans = case
    batch, first = {"scheme": "ud", "arcs": source.tree}, spans[0][0]
    (symbols,) = methods["linearized"].sequences(source, batch, torch.tensor([[False]])).tolist()
    root = symbols[spans[tree.heads.index(0)][-1] - first]
    ends = [span[-1] - first for span in spans]
    assert [
        0 if symbols[end] == root else ends.index(end + symbols[end] - root) + 1 for end in ends
    ] == tree.heads
    assert set(symbols[ends[-1] + 1 :]) == {-1}


@pytest.mark.parametrize("layer", [1, 2])
def test_lisa_trains_one_head_of_one_layer(data_bin, layer):
    trainer = make_trainer(data_bin, "transformer_syntax", methods="lisa", lisa_layer=layer)
    batch = make_batch(trainer)
    (loss,) = trainer.model(**batch["net_input"], trees=batch["trees"])[1]["losses"]
    loss.total.backward()
    gradients = [part.self_attn.q_proj.weight.grad for part in trainer.model.encoder.layers]
    assert loss.count == (batch["net_input"]["src_lengths"] - 1).sum()
    assert [head.any() for head in gradients[layer - 1].chunk(2)] == [True, False]
    assert gradients[layer] is None


def test_rotary_scores_depend_on_the_distance_alone():
    query, key = torch.randn(2, 1, 8).expand(2, 6, 8)
    scores = rotate(query) @ rotate(key).T
    torch.testing.assert_close(scores[1:, 1:], scores[:-1, :-1])
    assert len(set(scores[0].round(decimals=4).tolist())) == 6


def test_training_only_methods_export_as_the_stock_transformer(data_bin):
    ours, stock = (
        make_trainer(data_bin, "transformer_syntax", methods="lisa,linearized"),
        make_trainer(data_bin, "transformer", **STOCK),
    )
    batch = make_batch(ours)
    ours.train_step([batch])
    state = stock_state(ours.state_dict())
    stock.model.load_state_dict(state["model"])
    torch.testing.assert_close(*(trainer.model.eval()(**batch["net_input"])[0] for trainer in (ours, stock)))
    assert not [
        flag for flag in vars(state["cfg"]["model"]) if flag.startswith(("methods", "lisa", "pascal"))
    ]


@pytest.mark.parametrize("left_pad", [True, False])
def test_lstm_share_equal_is_the_stock_lstm_with_a_head_on_its_first_layer(data_bin, left_pad):
    ours, stock = make_trainer(data_bin, "lstm_share_equal", shared_layers=1), make_trainer(data_bin, "lstm")
    weights = {
        name.replace("lstm.0.", "lstm.")
        if "lstm.1." not in name
        else name.replace("lstm.1.", "lstm.").replace("_l0", "_l1"): weight
        for name, weight in ours.model.state_dict().items()
        if "parser" not in name
    }
    stock.model.load_state_dict(weights)
    ours.task.cfg.left_pad_source = left_pad
    batch = make_batch(ours)
    logits, extra = ours.model(**batch["net_input"], trees=batch["trees"])
    torch.testing.assert_close(logits, stock.model(**make_batch(stock)["net_input"])[0])
    extra["losses"][0].total.backward()
    assert [layer.weight_ih_l0.grad is not None for layer in ours.model.encoder.lstm] == [True, False]
    together, *alone = (
        ours.criterion(ours.model, make_batch(ours, ids))[2] for ids in ([0, 1, 2], [0], [1], [2])
    )
    torch.testing.assert_close(together["parser_loss"], sum(log["parser_loss"] for log in alone))


@pytest.mark.parametrize(
    ("arch", "methods"),
    [
        ("transformer_share_equal", "sawr,lisa,pascal,label-features,gcn,linearized"),
        ("lstm_share_equal", None),
        ("lstm_stack_hidden", None),
    ],
)
def test_half_precision_gives_every_weight_a_finite_gradient(data_bin, plain_parser, arch, methods):
    flags = {"methods": methods, "rotary_positions": True, "sawr_tuned": True} if methods else {}
    trainer = make_trainer(data_bin, arch, precision="bf16", pretrained_parser=plain_parser, **flags)
    batch = make_batch(trainer, range(3))
    assert math.isfinite(trainer.train_step([batch])["loss"])
    batch["trees"][0]["arcs"]["heads"].fill_(-1)
    trainer.model.zero_grad()
    trainer.criterion(trainer.model.half(), batch)[0].backward()
    assert all(weight.grad.isfinite().all() for weight in trainer.model.parameters() if weight.requires_grad)


def test_the_weight_decays_linearly(data_bin):
    trainer = make_trainer(
        data_bin, "transformer_syntax", methods="lisa", parser_loss_weight=2, parser_loss_decay=100
    )
    batch = make_batch(trainer)
    for update, weight in ((0, 2), (75, 0.5), (200, 0)):
        loss, size, log = trainer.task.train_step(
            batch, trainer.model, trainer.criterion, trainer.optimizer, update
        )
        expected = log["translation_loss"] / size + weight * log["lisa_loss"] / log["lisa_loss:count"]
        torch.testing.assert_close(loss / size, expected)


def test_validation_weighs_the_parser_as_training_does_by_then(data_bin):
    trainer = make_trainer(data_bin, "transformer_share_equal", parser_loss_weight=2, parser_loss_decay=4)
    batch = make_batch(trainer)
    for weight in (1.5, 1, 0.5, 0, 0):
        trainer.train_step([batch])
        log = trainer.valid_step(make_batch(trainer, split="valid"))
        assert log["loss"] == pytest.approx(log["translation_loss"] + weight * log["parser_loss"], abs=0.003)


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(method, "_METHODS", dict(method.all_methods()))


def test_a_second_method_of_one_name_is_refused(own_registry):
    with pytest.raises(InputError, match=r"two methods are named lisa: .*\.Lisa and .*\.Mine"):

        class Mine(Method, name="lisa"):
            pass

    assert method.all_methods()["lisa"].__name__ == "Lisa"


def test_a_method_may_check_its_flags_as_it_is_built_and_find_its_labels_in_args(own_registry, data_bin):
    """As the first release's manual shows, with its imports."""
    from fairseq_syntax.models.method import within
    from fairseq_syntax.modules.biaffine import IGNORED

    class Early(Method, name="early"):
        reads_trees = True

        def __init__(self, args, dictionary):
            super().__init__(args, dictionary)
            self.seen = (
                within(args, "encoder_layers", 3),
                list(args.parser_labels),
                "NOUN" in args.parser_tags,
            )

    model = make_trainer(data_bin, "transformer_syntax", methods="early").model
    assert (model.encoder.methods["early"].seen, IGNORED) == ((3, ["ud"], True), -1)
    with pytest.raises(InputError, match="--encoder-layers must be at least 3, not 2"):
        make_trainer(data_bin, "transformer_syntax", methods="early", encoder_layers=2)


def test_a_users_losses_and_metrics_reach_the_log(own_registry, data_bin):
    class Bare(Method, name="bare"):
        learns_trees = True

        def loss(self, model, source, trees):
            return 0 * source.encoder_out["encoder_out"][0].sum() + 8 * math.log(2), 4

    class Scored(Method, name="scored"):
        learns_trees = True
        metric_names = ("hits",)

        def loss(self, model, source, trees):
            return Loss(self.name, torch.tensor(3 * math.log(2)), 1, {"hits": Score(1, 8)})

    trainer = make_trainer(data_bin, "transformer_syntax", methods="bare,scored")
    log = trainer.train_step([make_batch(trainer)])
    assert (log["bare_loss"], log["scored_loss"], log["hits"]) == (2, 3, 12.5)


def test_soft_heads_are_the_parsers_probabilities_on_the_last_subwords(corpus, plain_parser):
    trainer = make_trainer(corpus / "bin", "transformer_share_equal")
    batch, gold = make_batch(trainer), list(read_trees(corpus / "train.conllu"))
    teacher = PretrainedParser.load(plain_parser, trainer.task.src_dict)
    arcs = teacher.with_soft_heads(batch["net_input"]["src_tokens"], batch["trees"][0]["arcs"])
    parsed = fairseq_syntax.load(plain_parser).parse(gold[index].words for index in batch["id"])
    for tree, soft, words, heads in zip(
        parsed, arcs["soft_heads"], arcs["words"], arcs["heads"], strict=True
    ):
        ends = words.nonzero()[:, 0]
        assert soft[ends[:-1], ends[torch.tensor(tree.heads) - 1]].tolist() == pytest.approx(
            tree.confidences, abs=1e-3
        )
        inner = ~words & (heads >= 0)
        assert (soft[inner, heads[inner]] == 1).all()


@pytest.mark.parametrize(
    "subwords", [["我们@@", "的", "a&#64;@", "<unk>"], ["▁我们", "的", "▁a&#64;@", "▁", "<unk>"]]
)
def test_a_pretrained_parser_reads_the_words_that_the_subwords_spell(plain_parser, subwords):
    from fairseq.data import Dictionary

    dictionary = Dictionary()
    tokens = [dictionary.pad(), *map(dictionary.add_symbol, subwords), dictionary.eos()]
    words, word_of = PretrainedParser.load(plain_parser, dictionary)._words(tokens)
    assert words == ["我们的", "a@@", "<unk>"]
    assert word_of[1:] == [0, 0, 1, *[2] * (len(subwords) - 3), 3]


@pytest.fixture(scope="module")
def reader(corpus, tmp_path_factory):
    trainer = make_trainer(corpus / "bin", "transformer_syntax", methods="gcn,label-features")
    trainer.train_step([make_batch(trainer)])
    path = tmp_path_factory.mktemp("reader") / "checkpoint.pt"
    trainer.save_checkpoint(str(path), {"train_iterator": {"epoch": 1}})
    return trainer, path


def test_a_data_bin_and_a_parser_give_the_encoder_the_same_tree(reader, corpus):
    trainer, subwords = reader[0], load_subwords(corpus / "zh.codes")
    batch, gold = make_batch(trainer), list(read_trees(corpus / "train.conllu"))
    sentences = [(gold[index], subwords.split(gold[index].words)) for index in batch["id"]]
    mask = (batch["net_input"]["src_tokens"] != trainer.task.src_dict.pad()).numpy()
    torch.testing.assert_close(
        parsed_input(sentences, mask, trainer.model.schemes.input_names), batch["net_input"]["src_tree"]
    )


def test_stock_generation_reads_the_binarised_trees_and_says_when_they_are_missing(reader, data_bin, capfd):
    from fairseq import options
    from fairseq_cli.generate import main

    def generate(split):
        flags = ["--task", "syntax_translation", "--gen-subset", split, "--beam", "1", "--max-len-b", "3"]
        arguments = [str(data_bin), "--path", str(reader[1]), "--num-workers", "0", *flags]
        main(options.parse_args_and_arch(options.get_generation_parser(), arguments))

    generate("valid")
    assert capfd.readouterr().out.count("\nH-") == 20
    with pytest.raises(InputError, match=r"reads the source's trees, but .*trees/ud/auto\.test is missing"):
        generate("test")
    with pytest.raises(InputError, match="was given none"):
        reader[0].model.encoder(torch.tensor([[5, 2]]))


def test_the_folder_of_a_model_that_reads_trees_needs_their_parser_and_parses_with_it(
    reader, corpus, plain_parser, tmp_path
):
    arguments = (
        [reader[1]],
        corpus / "bin",
        (Segmenter("zh", "rjieba"), Segmenter("en", "moses")),
        (corpus / "zh.codes", corpus / "en.codes"),
        tmp_path / "model",
    )
    with pytest.raises(InputError, match="with --parser"):
        pack_translator(*arguments)
    pack_translator(*arguments, beam=1, parser=plain_parser)
    model, lines = fairseq_syntax.load(tmp_path / "model"), ["老师昨天阅读了报纸。"]
    assert model.parse(lines) == fairseq_syntax.load(plain_parser).parse(lines)
    # Too many words to parse, and a word that the limit of the encoder cuts.
    model._translator.settings.max_source_positions = 8
    assert len(model.translate(["猫。" * 300, "老师阅读" + "x" * 30])) == 2
    with pytest.raises(InputError, match="with gcn cannot be exported"):
        model.export("fairseq", tmp_path / "plain")
    shutil.rmtree(tmp_path / "model/parser")
    with pytest.raises(InputError, match="parser is missing"):
        fairseq_syntax.load(tmp_path / "model").translate(lines)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"methods": "pascal", "tree_source": "both"}, "takes one dependency tree on each source sentence"),
        ({"methods": "lisa", "lisa_layer": 4}, "--lisa-layer must be from 1 to 3, not 4"),
        ({"methods": "lisa", "encoder_layerdrop": 0.1}, "takes no --encoder-layerdrop"),
        ({"methods": "sawr"}, "with --pretrained-parser"),
    ],
)
def test_what_cannot_work_is_refused(data_bin, flags, message):
    with pytest.raises(InputError, match=message):
        make_trainer(data_bin, "transformer_syntax", **flags)


def test_word_dropout_hides_a_share_of_the_words_and_nothing_else(data_bin):
    trainer = make_trainer(data_bin, "transformer", word_dropout=0.2)
    batch, seen = make_batch(trainer, range(200)), {}
    trainer.model.register_forward_pre_hook(lambda _, __, inputs: seen.update(inputs), with_kwargs=True)
    trainer.task.train_step(batch, trainer.model, trainer.criterion, trainer.optimizer, 0)
    for name in ("src_tokens", "prev_output_tokens"):
        given, changed = batch["net_input"][name], seen[name] != batch["net_input"][name]
        assert set(seen[name][changed].tolist()) == {3} and given[changed].min() > 3
        assert changed.sum() / (given > 3).sum() == pytest.approx(0.2, abs=0.03)
