"""Muon, the late decay, mixed lengths, guided alignment and the lexical start."""

from argparse import Namespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fairseq_syntax.errors import InputError
from fairseq_syntax.learning import muon
from fairseq_syntax.learning.guidance import watching
from fairseq_syntax.learning.late_decay import LateDecay
from fairseq_syntax.learning.mixed_lengths import mixed_order
from fairseq_syntax.modules.flags import FlagError
from fairseq_syntax.recipes.flags import TRANSLATION, check_flags
from tests.support import STOCK, make_batch, make_trainer

FAST = {"optimizer": "muon", "guided_alignment": 0.5, "lexical_start": True}


def test_muon_steps_as_torchs_muon_and_adamw_do():
    if not hasattr(torch.optim, "Muon"):
        pytest.skip("this torch has no Muon")
    torch.manual_seed(1)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(24, 16), (16, 24), (16, 16), (9, 4), (5,)]]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    start = [weight.detach().clone() for weight in ours]
    for weight in ours[:3]:
        weight.param_group = "muon"
    cfg = Namespace(lr=[0.01], muon_momentum=0.9, adam_betas="(0.9, 0.98)", adam_eps=1e-8, weight_decay=0.1)
    optimizers = [
        muon.FairseqMuon(cfg, ours),
        torch.optim.Muon(theirs[:3], 0.01, weight_decay=0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[3:], 0.01, (0.9, 0.98), weight_decay=0.1),
    ]
    for _ in range(4):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for own, other, first in zip(ours[:3], theirs, start, strict=False):
        assert (own - other).norm() < 0.06 * (other - first).norm()  # torch's rounds to bf16.
    torch.testing.assert_close(ours[3:], theirs[3:])


def test_embeddings_and_the_output_layer_are_left_to_adam(data_bin):
    model = make_trainer(data_bin, "transformer_stack_hidden", optimizer="muon").get_model()
    by_adam = {
        name for name, weight in model.named_parameters() if weight.dim() == 2 and not muon.is_matrix(weight)
    }
    assert by_adam == {
        f"{part}.weight"
        for part in ("encoder.embed_tokens", "decoder.embed_tokens", "decoder.output_projection")
    }


def test_muon_under_the_stock_task_says_what_it_needs(data_bin):
    with pytest.raises(InputError, match="needs --task syntax_translation"):
        make_trainer(data_bin, "transformer", optimizer="muon", **STOCK)


@pytest.mark.parametrize(
    "precision", [{"precision": "bf16"}, {"fp16": True}, {"memory_efficient_fp16": True}], ids=str
)
def test_the_new_training_learns_and_resumes_in_half_precision(data_bin, tmp_path, precision):
    flags = FAST | precision | {"fp16_init_scale": 2}
    trainer = make_trainer(data_bin, "transformer_share_equal", **flags)
    batch = make_batch(trainer)
    losses = [trainer.train_step([batch])["nll_loss"] for _ in range(8)]
    assert losses[-1] < losses[0] - 1
    trainer.save_checkpoint(
        str(tmp_path / "c.pt"), {"train_iterator": {"epoch": 1, "iterations_in_epoch": 0}}
    )
    resumed = make_trainer(data_bin, "transformer_share_equal", **flags)
    resumed.load_checkpoint(str(tmp_path / "c.pt"))
    for one in (trainer, resumed):
        one.train_step([batch])
    # Under --fp16 fairseq rebuilds its float32 copy from the rounded weights.
    tolerance = 2e-3 if "fp16" in precision else 0
    torch.testing.assert_close(
        *(list(one.get_model().parameters()) for one in (trainer, resumed)), rtol=tolerance, atol=tolerance
    )


def rates(updates, share):
    optimizer = muon.FairseqOptimizer(None)
    optimizer._optimizer = torch.optim.SGD([torch.zeros(1)])
    cfg = Namespace(lr=[6.0], warmup_updates=3, max_update=updates, decay_share=share)
    return [LateDecay(cfg, optimizer).step_update(done) for done in range(updates)]


def test_the_rate_rises_holds_and_falls():
    assert rates(10, 0.5) == pytest.approx([2, 4, 6, 6, 6, 5, 4, 3, 2, 1])
    assert rates(20, 0.5)[:5] == rates(10, 0.5)[:5]


@given(st.integers(1, 60), st.integers(1, 8))
def test_an_update_has_a_batch_from_each_range_of_lengths(batches, per_update):
    order = mixed_order(batches, per_update, np.random.default_rng(batches))
    assert sorted(order) == list(range(batches))
    ranges = np.array_split(np.arange(batches), per_update)
    for start in range(0, batches - per_update + 1, per_update):
        assert all(batch in part for batch, part in zip(order[start:], ranges, strict=False))


def test_the_flag_pairs_short_batches_with_long_ones(data_bin):
    trainer = make_trainer(data_bin, "transformer", mix_lengths=True, update_freq=2, data_buffer_size=0)
    batches = list(trainer.get_train_iterator(epoch=1).next_epoch_itr())
    lengths = [batch["net_input"]["src_tokens"].size(1) for batch in batches[: len(batches) // 2 * 2]]
    assert max(lengths[::2]) <= min(lengths[1::2]) and min(lengths) < max(lengths)
    assert sorted(index for batch in batches for index in batch["id"].tolist()) == list(range(400))


@pytest.mark.parametrize("arch", ["transformer", "lstm"])
def test_the_guided_loss_is_on_fairseqs_own_attention_weights(data_bin, arch):
    trainer = make_trainer(data_bin, arch, guided_alignment=1)
    batch, model = make_batch(trainer), trainer.get_model().eval()
    inputs, links = batch["net_input"], batch["links"]
    padding = inputs["src_tokens"] == 1
    with watching(model.decoder) as heads:
        extra = model(**inputs, **({} if arch == "lstm" else {"alignment_heads": 1}))[1]
    weights = extra if arch == "lstm" else extra["attn"][0]
    if arch == "lstm":
        weights = torch.stack(
            [row.roll(int(count), dims=1) for row, count in zip(weights, padding.sum(1), strict=True)]
        )
    total, count = heads.loss(links, padding, batch["target"] == 1)
    assert total.item() == pytest.approx(-torch.xlogy(links, weights).sum().item(), rel=1e-4)
    assert count > 0.3 * batch["ntokens"]


def test_the_layer_below_the_last_is_guided_to_the_link_of_the_subword_before(data_bin):
    trainer = make_trainer(data_bin, "transformer", guided_alignment=1, decoder_layers=3)
    batch, model = make_batch(trainer), trainer.get_model().eval()
    inputs, links = batch["net_input"], batch["links"]
    below, last = (
        model(**inputs, alignment_layer=layer, alignment_heads=1)[1]["attn"][0] for layer in (1, 2)
    )
    expected = -torch.xlogy(links, last).sum()
    for row, length in enumerate((batch["target"] != 1).sum(dim=1)):
        expected -= torch.xlogy(links[row, : length - 1], below[row, 1:length]).sum()
    with watching(model.decoder) as heads:
        model(**inputs)
    total, count = heads.loss(links, inputs["src_tokens"] == 1, batch["target"] == 1)
    assert (total.item(), count.item()) == pytest.approx((expected.item(), links.sum().item()), rel=1e-4)


@pytest.mark.parametrize(
    "flags", [{"concatenate": 0.5, "subword_dropout": 0.1}, {"checkpoint_activations": True}], ids=str
)
def test_the_guided_head_learns_the_links(data_bin, flags):
    trainer = make_trainer(data_bin, "transformer_stack_hidden", lr=0.02, **FAST | flags)
    batch = make_batch(trainer)
    losses = [trainer.train_step([batch])["alignment_loss"] for _ in range(12)]
    assert losses[-1] < 0.7 * losses[0]


def test_a_lexical_start_puts_a_word_beside_its_translation(data_bin):
    trainer = make_trainer(data_bin, "transformer", lexical_start=True, encoder_embed_dim=64)
    model, task = trainer.get_model(), trainer.task
    nearest = (model.encoder.embed_tokens.weight @ model.decoder.output_projection.weight.T).argmax(dim=1)
    found = {word: task.tgt_dict[nearest[task.src_dict.index(word)]] for word in ("老师", "。")}
    assert found == {"老师": "teacher", "。": "."}


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ({"arch": "fconv", "guided_alignment": 1}, "guided_alignment"),
        ({"criterion": "cross_entropy", "guided_alignment": 1}, "guided_alignment"),
        ({"arch": "lstm", "lexical_start": True}, "lexical_start"),
        ({"decoder_embed_dim": 64, "lexical_start": True}, "lexical_start"),
        ({"lr_scheduler": "late_decay"}, "lr_scheduler"),
        ({"optimizer": "muon", "muon_momentum": 1}, "muon_momentum"),
    ],
)
def test_flags_that_cannot_work_are_refused_before_any_work(flags, named):
    with pytest.raises(FlagError) as error:
        check_flags({"arch": "transformer", "max_epoch": 1, "max_tokens": 9} | flags, TRANSLATION)
    assert error.value.flag == named
