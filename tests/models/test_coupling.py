"""Which loss reaches which weights."""

import pytest
import torch
from torch.nn.functional import leaky_relu

from tests.support import JOINT, STOCK, make_batch, make_trainer


def reached(model, loss):
    model.zero_grad()
    loss.backward()
    return {
        name for name, weight in model.named_parameters() if weight.grad is not None and weight.grad.any()
    }


def parsing_loss(trainer, batch):
    _, extra = trainer.model(**batch["net_input"], trees=batch["trees"])
    (loss,) = extra["losses"]
    return loss.total


def translation_loss(trainer, batch):
    return trainer.criterion(trainer.model, batch | {"trees": []})[0]


def batch_of(trainer):
    batch = make_batch(trainer)
    return batch | {
        "trees": batch["trees"] + (trainer.task._draw_gold(batch, 0) if trainer.task.treebanks else [])
    }


@pytest.mark.parametrize("source", ["auto", "gold", "chain", "random"])
@pytest.mark.parametrize("shared_layers", [0, 1, 2, 3])
def test_share_equal_parsing_reaches_the_shared_layers_and_no_later_one(data_bin, shared_layers, source):
    trainer = make_trainer(
        data_bin, "transformer_share_equal", shared_layers=shared_layers, tree_source=source
    )
    names = reached(trainer.model, parsing_loss(trainer, batch_of(trainer)))
    assert {int(name.split(".")[2]) for name in names if name.startswith("encoder.layers")} == set(
        range(shared_layers)
    )
    assert "encoder.embed_tokens.weight" in names
    assert not any(name.startswith("decoder") for name in names)


@pytest.mark.parametrize("fusion", ["add", "concat"])
def test_stack_hidden_both_losses_reach_every_bilstm_weight(data_bin, fusion):
    trainer = make_trainer(data_bin, "transformer_stack_hidden", stack_fusion=fusion)
    batch = batch_of(trainer)
    bilstm = {name for name, _ in trainer.model.named_parameters() if ".bilstm." in name}
    by_parsing = reached(trainer.model, parsing_loss(trainer, batch))
    by_translation = reached(trainer.model, translation_loss(trainer, batch))
    assert len(bilstm) == 3 * 2 * 4
    assert bilstm | {"encoder.embed_tokens.weight"} <= by_parsing & by_translation
    assert "encoder.mix.logits" in by_translation
    assert not any(name.startswith(("encoder.layers", "decoder")) for name in by_parsing)
    assert not any(name.startswith("parser_heads") for name in by_translation)


@pytest.mark.parametrize("pre_norm", [False, True])
@pytest.mark.parametrize(
    ("arch", "flags"), [("transformer", {}), ("transformer_share_equal", {"parser_loss_weight": 0})]
)
def test_loss_and_gradients_equal_the_stock_models(data_bin, arch, flags, pre_norm):
    shape = dict.fromkeys(
        ["encoder_normalize_before", "decoder_normalize_before", "share_decoder_input_output_embed"], pre_norm
    )
    ours, stock = (
        make_trainer(data_bin, arch, **flags, **shape),
        make_trainer(data_bin, "transformer", **STOCK, **shape),
    )
    stock.model.load_state_dict(
        stock.model.state_dict() | {k: v for k, v in ours.model.state_dict().items() if "parser" not in k}
    )
    # Enough tokens for the output layer to work in several parts.
    losses = [
        trainer.criterion(trainer.model, make_batch(trainer, range(60)))[0] for trainer in (ours, stock)
    ]
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    theirs = dict(stock.model.named_parameters())
    for name, weight in ours.model.named_parameters():
        expected = torch.zeros_like(weight) if "parser" in name else theirs[name].grad
        torch.testing.assert_close(weight.grad, expected, atol=2e-3, rtol=1e-3, msg=name)


def test_the_parsing_loss_and_scores_are_those_of_each_supervised_arc(data_bin):
    trainer = make_trainer(data_bin, "transformer_share_equal")
    batch = make_batch(trainer, range(4))
    arcs, tokens = batch["trees"][0]["arcs"], batch["net_input"]["src_tokens"]
    arcs["heads"][:, -3] = -1
    head, mask = trainer.model.parser_heads[0], tokens != 1
    states = trainer.model.encoder(tokens, return_all_hiddens=True)["encoder_states"][2].transpose(0, 1)
    expected, words, attached = 0, 0, 0
    for row, dependent in (arcs["heads"] >= 0).nonzero().tolist():
        gold = arcs["heads"][row, dependent]
        as_dependent, as_head = leaky_relu(head.arc_mlps(head.norm(states[row])), 0.1).chunk(2, dim=1)
        scores = as_head @ head.arc_form(as_dependent[dependent])
        scores[dependent] = scores[~mask[row]] = -torch.inf
        as_dependent, as_head = leaky_relu(head.label_mlps(head.norm(states[row])), 0.1).chunk(2, dim=1)
        labels = head.label_form(as_dependent[dependent]).view(-1, as_head.size(1)) @ as_head[gold]
        labels = labels + head.label_prior(as_dependent[dependent])
        expected -= scores.log_softmax(0)[gold] + labels.log_softmax(0)[arcs["labels"][row, dependent]]
        if arcs["words"][row, dependent]:
            words += 1
            attached += int(scores.masked_fill(~arcs["words"][row], -torch.inf).argmax() == gold)
    log = trainer.criterion(trainer.model, batch)[2]
    torch.testing.assert_close(log["parser_loss"], expected.detach(), rtol=1e-5, atol=0)
    assert (log["uas"], log["uas:count"]) == (attached, words)


@pytest.mark.parametrize("source", ["auto", "gold", "both"])
def test_the_weight_sets_an_arc_against_a_target_token_whatever_the_trees(data_bin, source):
    trainer = make_trainer(data_bin, "transformer_share_equal", tree_source=source, parser_loss_weight=0.3)
    loss, size, log = trainer.criterion(trainer.model, batch_of(trainer))
    expected = log["translation_loss"] / log["ntokens"] + 0.3 * log["parser_loss"] / log["parser_loss:count"]
    torch.testing.assert_close(loss / size, expected)


@pytest.mark.parametrize("arch", JOINT)
@pytest.mark.parametrize("left_pad", [True, False])
def test_a_sentence_has_the_same_losses_alone_and_in_a_padded_batch(data_bin, arch, left_pad):
    trainer = make_trainer(data_bin, arch)
    trainer.task.cfg.left_pad_source = left_pad
    batch = make_batch(trainer, range(6))
    assert (batch["net_input"]["src_tokens"] == trainer.task.src_dict.pad()).any()
    together = trainer.criterion(trainer.model, batch)[2]
    alone = [trainer.criterion(trainer.model, make_batch(trainer, [index]))[2] for index in range(6)]
    for key in ("translation_loss", "parser_loss"):
        torch.testing.assert_close(together[key], sum(log[key] for log in alone), rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("arch", JOINT)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_batch_with_no_supervised_arc_gives_every_weight_a_finite_gradient(data_bin, arch, dtype):
    trainer = make_trainer(data_bin, arch)
    batch = make_batch(trainer, range(3))
    batch["trees"][0]["arcs"]["heads"].fill_(-1)
    loss, _, log = trainer.criterion(trainer.model.to(dtype), batch)
    loss.backward()
    assert log["parser_loss:count"] == 0
    assert all(weight.grad.isfinite().all() for weight in trainer.model.parameters())


def test_validation_can_score_bleu_beside_the_parser(data_bin):
    trainer = make_trainer(
        data_bin, "transformer_share_equal", eval_bleu=True, eval_bleu_args='{"max_len_b": 3}'
    )
    assert {"bleu", "uas"} <= trainer.valid_step(make_batch(trainer, range(2), "valid")).keys()


def test_share_equal_translates_without_its_head(data_bin):
    trainer = make_trainer(data_bin, "transformer_share_equal")
    batch = make_batch(trainer, range(2))
    trainer.model.parser_heads = None
    generator = trainer.task.build_generator([trainer.model], trainer.cfg.generation)
    generator.max_len_b = 5
    assert len(generator.generate([trainer.model], batch)) == 2
