"""A method's hooks on the decoder, each loss's own weight, and attention weights for those who ask."""

import pytest
import torch
from fairseq.sequence_generator import SequenceGenerator
from fairseq.sequence_scorer import SequenceScorer

from fairseq_syntax.errors import InputError
from fairseq_syntax.recipes.flags import TRANSLATION, check_flags
from tests.models.plugged import supply
from tests.support import STOCK, make_batch, make_trainer

SHIFT = """
import torch
from fairseq_syntax.models.method import Method

class Shift(Method, name="shift"):
    learns_trees = True

    def __init__(self, args, dictionary):
        super().__init__(args, dictionary)
        self.before, self.after = (torch.nn.Parameter(torch.randn(args.decoder_embed_dim)) for _ in range(2))

    def embed_target(self, embedded, target):
        return embedded + (target.tokens % 2)[:, :, None] * self.before

    def finish_target(self, states, target):
        return states + self.after

    def loss(self, model, source, trees):
        assert len(source.decoder_states) == len(source.tokens)
        return source.decoder_states.square().sum(), source.decoder_states.numel()
"""


def test_a_method_reaches_the_decoder_in_training_and_in_search(data_bin, write, monkeypatch):
    supply(monkeypatch, write("shift.py", SHIFT))
    trainer = make_trainer(data_bin, "transformer_syntax", methods="shift")
    model, batch = trainer.get_model(), make_batch(trainer, [0])
    loss, _, log = trainer.get_criterion()(model, batch)
    loss.backward()
    method = model.encoder.methods["shift"]
    assert method.before.grad.any() and method.after.grad.any() and any("shift_loss" in key for key in log)
    dictionary = trainer.task.target_dictionary
    ((best, *_),) = SequenceGenerator([model.eval()], dictionary, 2, max_len_b=6).generate([model], batch)
    batch["target"] = best["tokens"][None]
    batch["net_input"]["prev_output_tokens"] = best["tokens"].roll(1)[None]
    ((scored,),) = SequenceScorer(dictionary).generate([model], batch)
    torch.testing.assert_close(scored["positional_scores"], best["positional_scores"], atol=1e-4, rtol=0)


def test_each_loss_has_its_own_weight(data_bin):
    def loss(**flags):
        trainer = make_trainer(data_bin, "transformer_share_equal", methods="lisa", **flags)
        return trainer.get_criterion()(trainer.get_model().eval(), make_batch(trainer))[0].item()

    none, parser = loss(parser_loss_weight=0), loss(parser_loss_weight=0, loss_weights="parser=1")
    lisa, both = loss(parser_loss_weight=2, loss_weights="parser=0"), loss(loss_weights="parser=1,lisa=2")
    assert none < min(parser, lisa) and both == pytest.approx(parser + lisa - none)
    with pytest.raises(InputError, match="there is no loss lsia"):
        check_flags(
            {"arch": "transformer", "max_tokens": 9, "max_update": 1, "loss_weights": "lsia=1"}, TRANSLATION
        )


def test_a_training_model_gives_its_attention_weights(data_bin):
    ours, stock = (make_trainer(data_bin, "transformer", dropout=0, **flags) for flags in ({}, STOCK))
    stock.get_model().load_state_dict(ours.get_model().state_dict(), strict=False)
    inputs = make_batch(stock)["net_input"]
    (found,), (expected,) = (one.get_model().train()(**inputs)[1]["attn"] for one in (ours, stock))
    torch.testing.assert_close(found, expected)
