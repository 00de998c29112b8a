"""Every architecture, method and parser on the GPU's code path: on a CPU, and on a GPU if there is one."""

import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from fairseq import metrics, tasks
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.models import DistributedFairseqModel
from fairseq.trainer import Trainer
from torch.nn.parallel import DistributedDataParallel
from torch.utils._python_dispatch import TorchDispatchMode

import fairseq_syntax
from fairseq_syntax.data.binarize import binarize_trees
from fairseq_syntax.modules import bilstm, devices
from fairseq_syntax.modules.dropout import Dropout
from fairseq_syntax.parsers.phrase.model import STRUCTURES
from fairseq_syntax.recipes.flags import PARSING, PHRASE_PARSING, TUNING, parse_flags
from fairseq_syntax.text.subwords import load_subwords
from fairseq_syntax.trees.conll import read_trees
from fairseq_syntax.trees.files import any_tree_layers, write_any_trees
from tests.support import make_batch, make_trainer, phrases_of, tiny_flags

SHARE_EQUAL, STACK_HIDDEN, METHODS = (
    "transformer_share_equal",
    "transformer_stack_hidden",
    "transformer_syntax",
)
TRANSLATORS = {
    "baseline": {"arch": "transformer"},
    "share-equal": {"arch": SHARE_EQUAL, "schemes": "ud"},
    "share-equal, gold": {"arch": SHARE_EQUAL, "tree_source": "both"},
    "stack-hidden": {"arch": STACK_HIDDEN, "tree_source": "both", "stack_fusion": "concat"},
    "soft heads": {"arch": SHARE_EQUAL, "schemes": "ud", "soft_heads": True, "rotary_positions": True},
    "guided": {"arch": METHODS, "optimizer": "muon", "guided_alignment": 0.5, "lexical_start": True},
    "lstm": {"arch": "lstm"},
    "lstm share-equal": {"arch": "lstm_share_equal", "tree_source": "both"},
    "lstm stack-hidden": {"arch": "lstm_stack_hidden", "tree_source": "both"},
    "sawr": {"arch": METHODS, "methods": "sawr"},
    "sawr, tuned": {"arch": METHODS, "methods": "sawr", "sawr_tuned": True},
    "lisa": {"arch": METHODS, "methods": "lisa", "tree_source": "both"},
    "linearized": {"arch": METHODS, "methods": "linearized", "tree_source": "both"},
    "pascal": {"arch": METHODS, "methods": "pascal", "schemes": "ud"},
    "gcn": {"arch": METHODS, "methods": "gcn", "schemes": "ud"},
    "label-features": {"arch": METHODS, "methods": "label-features", "schemes": "ud"},
    "tree-features": {"arch": METHODS, "methods": "tree-features", "schemes": "ud"},
    "tree-lstm": {"arch": METHODS, "methods": "tree-lstm", "schemes": "ud"},
    "tree-input": {"arch": METHODS, "methods": "tree-input", "schemes": "ud"},
    "phrase-heads": {"arch": METHODS, "methods": "phrase-heads", "schemes": "ud"},
}
WORDS = {"word_embed_dim": 8, "char_embed_dim": 8, "parser_dropout": 0, "max_tokens": 300}
ENCODER = WORDS | {"char_lstm_dim": 4, "parser_lstm_dim": 8, "parser_lstm_layers": 2}
PHRASES = PHRASE_PARSING | ENCODER | {"phrase_span_dim": 16}
PARSERS = {
    "biaffine": PARSING | ENCODER | {"parser_arc_dim": 8, "parser_label_dim": 8},
    "transition": PARSING | WORDS | {"arch": "transition_parser"},
    **{name: PHRASES | {"phrase_model": name} for name in STRUCTURES},
    "span-shift": PHRASES | {"phrase_model": "span-shift", "phrase_reranker": "bracket-lm"},
    "top-down-shift": PHRASES | {"phrase_model": "top-down-shift", "phrase_reranker": "rnng"},
    "self-attention": PHRASES | {"phrase_encoder": "attention"},
    "masked BERT": TUNING,
}
EVERYTHING = [*TRANSLATORS, *PARSERS]
# Loss scaling starts low, or the first updates would go to finding it.
FP16 = {"fp16": True, "fp16_init_scale": 4}


@pytest.fixture(autouse=True)
def gpu_path(monkeypatch):
    monkeypatch.setattr(devices, "SHORTCUT_DEVICES", set())


@pytest.fixture(scope="module")
def data(corpus, tmp_path_factory):
    """A data-bin with constituency trees too, which also holds each parser's files."""
    folder = shutil.copytree(corpus / "bin", tmp_path_factory.mktemp("gpu-paths") / "bin")
    shutil.copy(corpus / "valid.conllu", folder / "train.conllu")
    shutil.copy(corpus / "valid.raw.zh", folder / "train.txt")
    write_any_trees(folder / "train.ptb", map(phrases_of, read_trees(folder / "train.conllu")))
    layers = any_tree_layers(folder / "train.ptb", load_subwords(corpus / "zh.codes"))
    binarize_trees(folder, ("zh", "en"), "ptb", "gold", "train", layers)
    return folder


@pytest.fixture
def trainer_of(data, request):
    def build(name, **flags):
        if name in TRANSLATORS:
            flags = tiny_flags(**TRANSLATORS[name] | flags)
        else:
            flags = PARSERS[name] | {"cpu": True, "precision": "fp32", "lr": 0.005} | flags
        if name == "masked BERT":
            flags["bert"] = request.getfixturevalue("bert")
        if name.startswith(("sawr", "soft")):
            flags["pretrained_parser"] = request.getfixturevalue("plain_parser")
        cfg = convert_namespace_to_omegaconf(parse_flags(flags, str(data)))
        torch.manual_seed(1)
        task = tasks.setup_task(cfg.task)
        return Trainer(cfg, task, task.build_model(cfg.model), task.build_criterion(cfg.criterion))

    return build


def update(trainer):
    with metrics.aggregate() as meters:
        trainer.train_step([make_batch(trainer)])
    return meters.get_smoothed_values()


def gradient(trainer):
    return torch.cat([weight.grad.flatten() for weight in trainer.model.parameters() if weight.requires_grad])


@pytest.mark.parametrize("name", TRANSLATORS)
def test_the_gpus_path_gives_the_cpus_gradient(trainer_of, name, monkeypatch):
    monkeypatch.setattr(Dropout, "forward", lambda _, inputs: inputs)  # The two paths draw different masks.
    trainers = trainer_of(name), trainer_of(name)
    for trainer, shortcuts in zip(trainers, (set(), {"cpu"}), strict=True):
        monkeypatch.setattr(devices, "SHORTCUT_DEVICES", shortcuts)
        update(trainer)
    torch.testing.assert_close(*map(gradient, trainers), atol=1e-5, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERYTHING)
def test_half_precision_gives_nearly_the_float32_loss_and_gradient_norm(trainer_of, name):
    expected = update(trainer_of(name))
    for flags in (
        FP16 | {"fp16_no_flatten_grads": True},
        FP16 | {"memory_efficient_fp16": True},
        {"precision": "bf16"},
    ):
        trainer = trainer_of(name, **flags)
        found = update(trainer)
        assert found["loss"] == pytest.approx(expected["loss"], rel=0.02)
        assert found["gnorm"] == pytest.approx(expected["gnorm"], rel=0.1)
        assert all(weight.isfinite().all() for weight in trainer.model.parameters())


@pytest.fixture(scope="module")
def process_group():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def assert_trains_alike_under_ddp(trainer_of, name, **flags):
    """One process is enough for DDP to find a weight that is unused, or marked ready twice."""
    plain, wrapped = trainer_of(name, **flags), trainer_of(name, **flags)
    wrapped._wrapped_model = DistributedFairseqModel(
        wrapped.cfg.distributed_training, wrapped.get_model(), None, torch.device("cpu")
    )
    assert isinstance(wrapped.model.module, DistributedDataParallel)
    for _ in range(3):
        assert update(wrapped)["loss"] == pytest.approx(update(plain)["loss"], abs=0.002)
    torch.testing.assert_close(gradient(wrapped), gradient(plain), atol=1e-4, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("find_unused", [False, True])
@pytest.mark.parametrize("name", EVERYTHING)
def test_distributed_data_parallel_gives_the_plain_result(process_group, trainer_of, name, find_unused):
    assert_trains_alike_under_ddp(trainer_of, name, find_unused_parameters=find_unused)


@pytest.mark.parametrize("name", ["share-equal, gold", "linearized"])
def test_so_it_does_with_a_second_encoder_pass_that_is_checkpointed(process_group, trainer_of, name):
    assert_trains_alike_under_ddp(trainer_of, name, checkpoint_activations=True)


def test_so_it_does_on_the_cpus_path_when_it_looks_for_unused_weights(process_group, trainer_of, monkeypatch):
    monkeypatch.setattr(devices, "SHORTCUT_DEVICES", {"cpu"})
    assert_trains_alike_under_ddp(trainer_of, "baseline", find_unused_parameters=True)


def assert_checkpointing_keeps_the_gradient(trainer_of, name, option, atol, **flags):
    flags |= {"dropout": 0.3, "attention_dropout": 0.1, "activation_dropout": 0.1}
    trainers = trainer_of(name, **flags), trainer_of(name, **flags, **{option: True})
    passes = []
    trainers[1].model.decoder.layers[0].fc1.register_forward_hook(lambda *_: passes.append(1))
    for trainer in trainers:
        update(trainer)
    assert len(passes) > 1
    torch.testing.assert_close(*map(gradient, trainers), atol=atol, rtol=0)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("baseline", "checkpoint_activations"),
        ("share-equal, gold", "checkpoint_activations"),
        ("stack-hidden", "offload_activations"),
    ],
)
def test_checkpointing_activations_keeps_the_gradient_with_dropout_on(trainer_of, name, option, precision):
    assert_checkpointing_keeps_the_gradient(trainer_of, name, option, 1e-7, precision=precision)


@pytest.mark.parametrize(
    "name", ["stack-hidden", "lstm", "lstm share-equal", "lstm stack-hidden", "biaffine"]
)
def test_where_an_lstm_has_no_bfloat16_it_runs_in_float32(trainer_of, name, monkeypatch):
    monkeypatch.setattr(bilstm, "has_native_bf16", lambda device: False)
    trainer, autocast, stock = trainer_of(name, precision="bf16"), [], torch.nn.LSTM.forward

    def forward(*arguments):
        autocast.append(torch.is_autocast_enabled("cpu"))
        return stock(*arguments)

    monkeypatch.setattr(torch.nn.LSTM, "forward", forward)
    update(trainer)
    assert set(autocast) == {False}


@pytest.mark.parametrize("name", ["baseline", "self-attention", "masked BERT"])
def test_no_attention_goes_to_cudnn(trainer_of, name):
    trainer, allowed = trainer_of(name), []
    trainer.model.register_forward_hook(lambda *_: allowed.append(torch.backends.cuda.cudnn_sdp_enabled()))
    update(trainer)
    trainer.valid_step(make_batch(trainer))
    assert (allowed, torch.backends.cuda.cudnn_sdp_enabled()) == ([False, False], True)


class Stalls(TorchDispatchMode):
    """Counts, by this package's files, the operations for which a host would wait for its GPU."""

    def __init__(self):
        super().__init__()
        self.places = Counter()

    def note(self):
        frame = sys._getframe(2)
        while Path(frame.f_code.co_filename).is_relative_to(Path(torch.__file__).parent):
            if frame.f_code.co_filename.endswith("rnn.py"):
                return  # A packed sequence's sizes are always on the host.
            frame = frame.f_back
        if (path := Path(frame.f_code.co_filename)).is_relative_to(Path(fairseq_syntax.__file__).parent):
            self.places[path.name] += 1

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        indices = args[1] if name in ("index", "index_put", "index_put_") else ()
        by_mask = any(index is not None and index.dtype == torch.bool for index in indices)
        if by_mask or name in ("_local_scalar_dense", "nonzero", "masked_select"):
            self.note()
        return operation(*args, **kwargs or {})

    def watch(self, monkeypatch, method):
        stock = getattr(torch.Tensor, method)

        def counted(tensor):
            self.note()
            return stock(tensor)

        monkeypatch.setattr(torch.Tensor, method, counted)


@pytest.mark.parametrize("name", [*TRANSLATORS, "biaffine", "transition"])
def test_an_update_waits_for_the_device_once_to_log(trainer_of, name, monkeypatch):
    trainer, stalls = trainer_of(name), Stalls()
    batch = make_batch(trainer)
    # A treebank's batch is made on the host.
    if name in TRANSLATORS and trainer.task.treebanks:
        gold = trainer.task._draw_gold(batch, 0)
        monkeypatch.setattr(trainer.task, "_draw_gold", lambda *_: gold)
    for method in ("tolist", "cpu"):
        stalls.watch(monkeypatch, method)
    with stalls:
        trainer.train_step([batch])
    # A pretrained parser spells its words on the host.
    spelling = {"pretrained_parser.py": 1} if name.startswith(("sawr", "soft")) else {}
    # The tree decides the shapes of these methods' tensors.
    shapes = {"tree-lstm": {"tree_lstm.py": 1}, "tree-input": {"tree_input.py": 1}}.get(name, {})
    assert stalls.places == {"loss.py": 1} | spelling | shapes


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("flags", [{"precision": "fp32"}, {"precision": "auto"}, FP16], ids=str)
@pytest.mark.parametrize("name", EVERYTHING)
def test_on_a_gpu_validation_gives_the_cpus_loss_and_training_lowers_it(trainer_of, name, flags):
    on_cpu, on_gpu = trainer_of(name), trainer_of(name, cpu=False, **flags)
    before = on_gpu.valid_step(make_batch(on_gpu))["loss"]
    assert before == pytest.approx(on_cpu.valid_step(make_batch(on_cpu))["loss"], rel=0.02)
    for _ in range(5):
        update(on_gpu)
    assert on_gpu.valid_step(make_batch(on_gpu))["loss"] < before


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_on_a_gpu_checkpointing_activations_keeps_the_gradient(trainer_of, precision):
    option = "checkpoint_activations"
    assert_checkpointing_keeps_the_gradient(
        trainer_of, "share-equal, gold", option, 1e-4, precision=precision, cpu=False
    )


def test_a_batchs_arrays_outlive_its_tensors_memory(data_bin):
    batch = make_batch(make_trainer(data_bin, SHARE_EQUAL))
    assert batch["host_ids"].flags.owndata and batch["host_lengths"].flags.owndata
    assert batch["host_ids"].tolist() == batch["id"].share_memory_().tolist()
