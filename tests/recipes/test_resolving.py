"""Each layer of a system's settings lies over the one below, and none is guessed."""

import pytest

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.loading import checked_recipe, load_recipe, read_recipe
from tests.models.plugged import supply
from tests.recipes.resolving import checked, resolved

CORPUS = "corpus: {train: {tsv: a, trees: b}, hold_out: {valid: 1, test: 1}}\n"
OWN_ARCHITECTURES = """
from fairseq.models import register_model, register_model_architecture
from fairseq.models.transformer import TransformerModel, base_architecture
from fairseq_syntax.models.share_equal import share_equal_architecture

@register_model("my_model")
class Mine(TransformerModel):
    pass

register_model_architecture("my_model", "my_model")(lambda args: base_architecture(args))

@register_model_architecture("transformer_share_equal", "my_one_shared")
def one_shared(args):
    args.shared_layers = getattr(args, "shared_layers", 1)
    share_equal_architecture(args)

@register_model_architecture("my_model", "my_narrow")
def narrow(args):
    args.encoder_embed_dim = getattr(args, "encoder_embed_dim", 64)
    base_architecture(args)
"""


@pytest.fixture
def flags(write):
    def of(text, *changes):
        return {name: one.flags for name, one in resolved(write("r.yaml", text), changes).systems.items()}

    return of


@pytest.mark.parametrize(
    ("opening", "changes", "optimizer"),
    [
        ("", [], "muon"),
        ("format_version: 3", [], "muon"),
        ("format_version: 4", [], "muon"),
        ("format_version: 3\nextends: tatoeba", [], "muon"),
        ("format_version: 2", ["preset=rule"], "muon"),
        ("format_version: 2", ["format_version=3"], "muon"),
        ("preset: fairseq", [], "adam"),
        ("format_version: 1", [], "adam"),
        ("format_version: 2", [], "adam"),
        ("extends: tatoeba", [], "adam"),
    ],
)
def test_the_preset_is_named_and_never_follows_from_other_keys(flags, opening, changes, optimizer):
    lengths = "train.max_update=500", "train.max_tokens=2000"
    found = flags(f"{opening}\n{CORPUS}systems: {{baseline: }}", *changes, *lengths)
    assert found["baseline"]["optimizer"] == optimizer


@pytest.mark.parametrize("train", ["{}", "{guided_alignment: 0.2}"])
@pytest.mark.parametrize("baseline", ["{}", "{guided_alignment: 0.3}"])
@pytest.mark.parametrize("form", ["extends: baseline,", ""])
def test_null_in_a_system_turns_a_flag_off_whatever_set_it(flags, train, baseline, form):
    systems = f"systems: {{baseline: {baseline}, ablation: {{{form} guided_alignment: null}}}}"
    found = flags(f"{CORPUS}train: {train}\n{systems}")
    assert found["baseline"].pop("guided_alignment") and found["ablation"] == found["baseline"]


def test_null_in_train_takes_back_an_inherited_flag_and_turns_off_a_chosen_one(flags, write):
    write("base.yaml", CORPUS + "train: {dropout: 0.45}")
    found = flags("extends: base.yaml\ntrain: {dropout: null, guided_alignment: null}")["baseline"]
    assert found["dropout"] == 0.1 and "guided_alignment" not in found


def test_a_flag_set_for_a_default_system_leaves_it_its_architecture(flags):
    found = flags(CORPUS, "systems.share-equal.shared_layers=1")
    assert list(found) == ["baseline", "share-equal", "stack-hidden"]
    assert (found["share-equal"]["arch"], found["share-equal"]["shared_layers"]) == (
        "transformer_share_equal",
        1,
    )


def test_a_users_architecture_gets_the_baselines_shape_unless_it_names_a_size(write, monkeypatch):
    supply(monkeypatch, write("mine.py", OWN_ARCHITECTURES))
    names = "transformer my_model my_one_shared my_narrow transformer_wmt_en_de transformer_share_equal_big"
    text = CORPUS + "train: {encoder_embed_dim: 128}\nsystems:\n"
    text += "".join(f"  {name}: {{arch: {name}}}\n" for name in names.split())
    systems = checked(write("r.yaml", text)).systems.values()
    assert [one.flags.get("encoder_ffn_embed_dim") for one in systems] == [512, 512, 512, None, None, None]


def test_every_fine_tuning_has_one_rate(flags):
    own_files = "{subword_model: codes, dictionary: dict}"
    text = f"{CORPUS}source: {own_files}\ntarget: {own_files}\ntrain: {{encoder_embed_dim: 128}}\n"
    found = flags(text + "systems: {baseline: , later: {start_from: baseline}, given: {checkpoint: a.pt}}")
    assert found["later"]["lr"] == found["given"]["lr"] < found["baseline"]["lr"]


def test_only_the_named_systems_stay_with_their_comparisons(write):
    named = "comparisons: [{system: share-equal}, {system: stack-hidden, against: share-equal}]"
    path = str(write("r.yaml", CORPUS + named))
    recipe = checked_recipe(read_recipe(path), systems=["share-equal", "baseline"])
    assert list(recipe.systems) == ["baseline", "share-equal"]
    assert recipe.comparisons == load_recipe(path)[0].comparisons[:1]
    with pytest.raises(InputError, match="there is no basline, only baseline, share-equal"):
        checked_recipe(read_recipe(path), systems=["basline"])


def test_null_on_the_command_line_turns_off_a_flag_of_the_rule(flags):
    found = flags(
        f"{CORPUS}systems: {{baseline: {{}}}}", "train.copying=null", "systems.baseline.dropout=null"
    )
    assert "lexical_start" in found["baseline"] and not {"copying", "dropout"} & found["baseline"].keys()
