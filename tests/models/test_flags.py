"""What is known from a training's flags alone, with no data."""

import sys

import pytest

from fairseq_syntax.models.abilities import abilities_of
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.parsers.abilities import parser_abilities
from fairseq_syntax.plugin import check_args
from fairseq_syntax.recipes.flags import PARSING, PHRASE_PARSING, TUNING, parse_flags
from tests.support import command, make_trainer, tiny_flags

SHARE_EQUAL, METHODS = "transformer_share_equal", "transformer_syntax"
ABILITIES = ["has_head", "needs_trees", "reads_trees", "needs_parser", "is_lstm", "can_widen"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"arch": "transformer", "soft_heads": True}, "can_widen"),
        ({"arch": "transformer_iwslt_de_en"}, "can_widen"),
        ({"arch": "lstm_wiseman_iwslt_de_en"}, "is_lstm"),
        ({"arch": "no such model"}, ""),
        ({"arch": SHARE_EQUAL}, "has_head needs_trees can_widen"),
        ({"arch": SHARE_EQUAL, "soft_heads": True}, "has_head needs_trees needs_parser can_widen"),
        ({"arch": "lstm_stack_hidden"}, "has_head needs_trees is_lstm"),
        ({"arch": METHODS, "methods": "lisa"}, "needs_trees can_widen"),
        ({"arch": METHODS, "methods": "sawr"}, "needs_parser can_widen"),
        ({"arch": METHODS, "methods": ["gcn", "misspelt"]}, "needs_trees reads_trees can_widen"),
    ],
)
def test_what_a_translator_can_do(flags, expected):
    assert [name for name in ABILITIES if getattr(abilities_of(flags), name)] == expected.split()


def test_what_a_parser_can_do():
    found = [parser_abilities(f"{kind}_parser") for kind in ("biaffine", "transition", "phrase")]
    assert [(one.constituency, one.marginals, one.serves_translator) for one in found] == [
        (False, True, True),
        (False, False, False),
        (True, False, False),
    ]
    assert parser_abilities("transformer") is None


def test_the_baselines_abilities_need_no_torch():
    script = "import sys; sys.modules['torch'] = None; import fairseq_syntax.parsers.abilities\n"
    script += "from fairseq_syntax.models.abilities import abilities_of as of\n"
    script += "print(of({'arch': 'transformer'}).needs_trees)"
    assert command(sys.executable, "-c", script).stdout == "False\n"


BAD_TRANSLATORS = [
    ("transformer", {"min_confidence": 80}),
    ("transformer", {"dropout": 2}),
    ("transformer", {"label_smoothing": "nan"}),
    ("transformer", {"lr": -1}),
    ("transformer", {"adam_betas": [0.9, 98]}),
    ("transformer", {"gold_ratio": 0}),
    ("transformer", {"encoder_attention_heads": 5}),
    ("transformer", {"adaptive_softmax_cutoff": "20,40"}),
    ("lstm", {"decoder_layers": 1}),
    ("lstm_share_equal", {"shared_layers": 0}),
    (SHARE_EQUAL, {"shared_layers": 4}),
    (SHARE_EQUAL, {"parser_loss_weight": -1}),
    (SHARE_EQUAL, {"criterion": "label_smoothed_cross_entropy"}),
    (SHARE_EQUAL, {"tree_source": "gold", "soft_heads": True}),
    ("transformer_stack_hidden", {"parser_lstm_layers": 0}),
    (METHODS, {"methods": "lisa", "lisa_layer": 99}),
    (METHODS, {"methods": "pascal", "pascal_heads": 3}),
    (METHODS, {"methods": "pascal", "checkpoint_activations": True}),
    (METHODS, {"methods": "gcn", "gcn_layers": 0}),
    (METHODS, {"methods": "gcn", "tree_source": "both"}),
    (METHODS, {"methods": "label-features", "label_features_dim": 11}),
]


@pytest.mark.parametrize(("arch", "flags"), BAD_TRANSLATORS, ids=str)
def test_the_check_and_training_both_name_a_bad_flag(data_bin, arch, flags):
    flag = list(flags)[-1]
    with pytest.raises(FlagError, match="--" + flag.replace("_", "-")) as checked:
        check_args(parse_flags(tiny_flags(arch, **flags), "no such folder"))
    with pytest.raises(FlagError) as trained:
        make_trainer(data_bin, arch, **flags)
    assert (checked.value.flag, str(checked.value)) == (flag, str(trained.value))


@pytest.mark.parametrize(
    ("fixed", "flags"),
    [
        (PARSING, {"parser_dropout": 33}),
        (PARSING, {"arch": "phrase_parser"}),
        (PARSING, {"arch": "transformer"}),
        (PHRASE_PARSING, {"phrase_model": "distance", "phrase_decoder": "cky"}),
        (TUNING, {"clip_norm": -1}),
    ],
)
def test_a_parsers_bad_flag_is_named(fixed, flags):
    check_args(parse_flags(fixed))
    with pytest.raises(FlagError) as caught:
        check_args(parse_flags(fixed | flags))
    assert caught.value.flag == list(flags)[-1]
