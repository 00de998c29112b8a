"""Run as a program: tries each repaired module with all its repairs, and without each in turn.

A probe first takes away whatever the newest Python, torch or numpy lacks, so that it means the same on
every release. Then it imports the module anew and uses it. The output is JSON: for each module and
repair left out, the error that came of it, or null.
"""

import argparse
import contextlib
import dataclasses
import importlib
import importlib.machinery
import io
import json
import os
import sys
import tempfile
import types
import warnings

import numpy as np
import pytest
import torch
from fairseq import tasks
from fairseq.dataclass.configs import DistributedTrainingConfig, FairseqConfig
from fairseq.models.transformer import TransformerConfig

from fairseq_syntax_compat import repairs

PROBES = {}


def probe(*modules):
    def register(function):
        PROBES.update(dict.fromkeys(modules, function))
        return function

    return register


def anew(name):
    return importlib.reload(importlib.import_module(name))


def numpy_without_old_names():
    percentile = np.percentile
    np.percentile = lambda values, shares, *, method: percentile(values, shares, method=method)
    np.compat = None


def sentences(*lengths):
    return [torch.full([length], 5) for length in lengths], np.array(lengths)


def encoder_config():
    cfg = TransformerConfig(max_source_positions=10)
    cfg.encoder.embed_dim = 8
    cfg.encoder.ffn_embed_dim = 8
    cfg.encoder.layers = 1
    return cfg


def make_encoder(module):
    from fairseq.data import Dictionary

    return module.TransformerEncoderBase(encoder_config(), Dictionary(), torch.nn.Embedding(4, 8, 1))


@contextlib.contextmanager
def store():
    """Where a group of one process meets."""
    with tempfile.TemporaryDirectory() as folder:
        yield f"file://{folder}/store"


@probe("fairseq.dataclass.configs")
def defaults_of_flags(name):
    vars(dataclasses).pop("_MISSING_TYPE", None)
    assert anew(name).OptimizationConfig()._get_default("max_epoch") == 0


@probe("fairseq.models.transformer.transformer_config", "hydra.conf")
def nested_defaults(name):
    anew(name)


@probe("antlr4.Lexer", "antlr4.Parser", "hydra.grammar.gen.OverrideLexer")
def typing_io(name):
    sys.modules["typing.io"] = None
    anew(name)


@probe("hydra.core.plugins")
def hydra_finds_its_plugins(name):
    importlib.machinery.FileFinder.find_module = None
    importlib.machinery.SourceFileLoader.load_module = None
    core = importlib.import_module("hydra._internal.core_plugins")
    found, _ = anew(name).Plugins._scan_all_plugins([core])
    assert "BasicLauncher" in {plugin.__name__ for plugins in found.values() for plugin in plugins}


@probe("hydra._internal.utils")
def hydra_shows_the_error(name):
    def main():
        raise ValueError("the real cause")

    def run_job():
        main()

    with contextlib.redirect_stderr(io.StringIO()) as shown, contextlib.suppress(SystemExit):
        anew(name).run_and_report(run_job)
    assert "ValueError: the real cause" in shown.getvalue()


@probe("fairseq.dataclass.utils")
def optional_flags(name):
    vars(dataclasses).pop("_MISSING_TYPE", None)
    module = anew(name)
    assert module.interpret_dc_type(int | None) is int
    assert "optimization.update_freq=[1]" in module.override_module_args(argparse.Namespace())[0]


@probe("fairseq.models.model_utils")
def no_torchscript(name):
    vars(torch.jit).pop("script", None)
    assert anew(name).expand_2d_or_3d_tensor(torch.tensor([[7]]), 3, 1).tolist() == [[7, 1, 1]]


@probe("fairseq.modules.transformer_layer")
def loaded_post_norm_layer(name):
    torch.__version__ = "2.8.0a0+5228986c39.nv25.06"
    layer = anew(name).TransformerEncoderLayerBase(encoder_config()).eval()
    layer.load_state_dict(layer.state_dict())
    with torch.no_grad():
        layer(torch.ones(3, 2, 8), torch.tensor([[True, False, False], [False] * 3]))


@probe("fairseq.models.transformer.transformer_encoder")
def torch_from_a_container(name):
    encoder = make_encoder(anew(name))
    torch.__version__ = "2.8.0a0+5228986c39.nv25.06"
    encoder(torch.tensor([[3, 2]]))


@probe("fairseq.data.data_utils")
def buckets_and_masks(name):
    numpy_without_old_names()
    module = anew(name)
    assert module.get_buckets(np.array([1, 2, 3, 10]), 2).tolist() == [2, 10]
    assert module.compute_mask_indices((1, 40), None, 0.5, 4, no_overlap=True).any()


@probe("fairseq.data.language_pair_dataset")
def bucketed_pairs(name):
    from fairseq.data import Dictionary

    numpy_without_old_names()
    side = *sentences(1, 2, 3, 10), Dictionary()
    pairs = anew(name).LanguagePairDataset(*side, *side, num_buckets=2)
    assert pairs.bucketed_num_tokens.tolist() == [2, 2, 10, 10]


@probe("fairseq.data.token_block_dataset")
def sentence_blocks(name):
    numpy_without_old_names()
    blocks = anew(name).TokenBlockDataset(*sentences(2, 3), None, pad=1, eos=2, break_mode="eos")
    assert blocks.sizes.tolist() == [2, 3]


@probe("fairseq.modules.dynamic_crf_layer")
def crf_loss(name):
    targets = torch.tensor([[1, 2, 3]])
    assert anew(name).DynamicCRF(5, 2, 3)(torch.zeros(1, 3, 5), targets, targets > 0).isfinite()


@probe("fairseq.data.iterators")
def data_workers_inherit_the_dataset(name):
    torch.multiprocessing.set_start_method("forkserver", force=True)
    dataset = torch.utils.data.Subset([3, 4, 5], range(3))
    # A lambda cannot be sent to another process.
    batches = anew(name).EpochBatchIterator(dataset, lambda batch: sum(batch), [[0, 1], [2]], num_workers=1)
    assert list(batches.next_epoch_itr(shuffle=False)) == [7, 5]


@probe("fairseq.models.wav2vec.wav2vec2_asr")
def compiles_without_a_warning(name):
    warnings.simplefilter("error")
    sys.modules[name].__loader__.get_code(name)


@probe("fairseq.optim.amp_optimizer")
def amp_steps_by_the_true_gradient(name):
    from fairseq.optim.sgd import SGD

    torch.cuda.amp.GradScaler = lambda **options: torch.amp.GradScaler("cpu", **options)
    weight = torch.nn.Parameter(torch.zeros(1))
    sgd = SGD(argparse.Namespace(lr=[1], momentum=0, weight_decay=0), [weight])
    optimizer = anew(name).AMPOptimizer(FairseqConfig(), [weight], sgd)
    optimizer.backward(3 * weight.sum())
    optimizer.clip_grad_norm(0)
    optimizer.step()
    assert weight.item() == -3


@probe("fairseq.optim.fp16_optimizer")
def muon_sees_matrices_under_fp16(name):
    importlib.import_module("fairseq_syntax.learning.muon")
    weight = torch.nn.Parameter(torch.zeros(2, 3).half())
    weight.param_group = "muon"
    cfg = FairseqConfig(optimizer=argparse.Namespace(_name="muon", optimizer="muon", lr=[1]))
    cfg.common.fp16_scale_window = 1
    optimizer = anew(name).FP16Optimizer.build_optimizer(cfg, [weight])
    assert [part.shape for part in optimizer.params] == [(2, 3)]


@probe("fairseq.distributed.utils")
def cpu_workers_meet_and_share_a_config(name):
    module = anew(name)
    with store() as address:
        settings = DistributedTrainingConfig(distributed_init_method=address, distributed_world_size=1)
        cfg = FairseqConfig(distributed_training=settings)
        cfg.common.cpu = True
        module.distributed_init(cfg)
        assert torch.distributed.get_backend() == "gloo"

    # As the process that receives.
    torch.save(types.SimpleNamespace(a=1), sent := io.BytesIO())
    messages = [torch.tensor([len(sent.getvalue())]), torch.tensor(list(sent.getvalue()))]
    module.get_rank = lambda group: 1
    module.broadcast = lambda tensor, src, group: tensor.copy_(messages.pop(0))
    assert module._broadcast_object_slow(None, 0, None, torch.device("cpu")).a == 1


@probe("fairseq.models.distributed_fairseq_model")
def default_backend(name):
    from fairseq.models.transformer import transformer_encoder

    with store() as address:
        torch.distributed.init_process_group("gloo", address, rank=0, world_size=1)
        settings = DistributedTrainingConfig(device_id=1, tpu=False)
        encoder = make_encoder(transformer_encoder)
        wrapped = anew(name).DistributedFairseqModel(settings, encoder, None, torch.device("cpu"))
        for _ in range(2):
            wrapped(torch.tensor([[3, 2]]))["encoder_out"][0].sum().backward()


@probe("fairseq.checkpoint_utils")
def checkpoint_contents(name):
    torch.serialization.clear_safe_globals()
    anew(name)
    torch.save([argparse.Namespace(a=1), np.arange(4), np.float64(1)], file := io.BytesIO())
    torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@probe("fairseq.utils")
def registration_clipping_and_swish(name):
    importlib.import_module("fairseq_syntax")  # As a worker does when it unpickles a config.
    (module := anew(name)).import_user_module(argparse.Namespace(user_dir="fairseq_syntax"))
    assert "syntax_translation" in tasks.TASK_REGISTRY

    # As under --cpu on a host with a GPU.
    torch.cuda.is_available = lambda: True
    torch.cuda.current_device = lambda: "meta"
    weights = [torch.nn.Parameter(torch.zeros(1)) for _ in range(2)]
    for weight, gradient in zip(weights, (3.0, 4.0), strict=True):
        weight.grad = torch.tensor([gradient])
    assert module.clip_grad_norm_(weights, 1).item() == 5

    assert "swish" in module.get_available_activation_fns()
    assert module.get_activation_fn("swish")(torch.ones(1)) == torch.ones(1).sigmoid()


@probe("fairseq.dataclass.initialize")
def hydra_model_section(name):
    from omegaconf import OmegaConf

    importlib.import_module("fairseq_syntax.plugin")
    cfg = OmegaConf.create(OmegaConf.to_container(OmegaConf.structured(FairseqConfig), enum_to_str=True))
    cfg.task = {"_name": "syntax_translation", "data": "data-bin"}
    cfg.model = {"_name": "transformer_share_equal", "encoder_layers": 3}
    misspelt = OmegaConf.merge(cfg, {"model": {"shared_layer": 1}})
    add_defaults = anew(name).add_defaults
    add_defaults(cfg)
    found = cfg.model.arch, cfg.model.task, cfg.model.encoder_layers, cfg.model.shared_layers
    assert found == ("transformer_share_equal", "syntax_translation", 3, 2)
    with pytest.raises(ValueError, match="has no setting shared_layer$"):
        add_defaults(misspelt)


def outcome(module, left_out):
    """In a process of its own, since a probe changes what it has imported."""
    reader, writer = os.pipe()
    if not os.fork():
        try:
            os.dup2(2, 1)
            edits = repairs.SOURCE_EDITS.get(module, [])
            if any(edit.old == left_out for edit in edits):
                repairs.SOURCE_EDITS[module] = [edit for edit in edits if edit.old != left_out]
            elif left_out:
                del repairs.AFTER_IMPORT[module]
            PROBES[module](module)
            os.write(writer, b"passed")
        except BaseException as error:
            os.write(writer, f"{type(error).__name__}: {error}".encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        result = stream.read()
    os.wait()
    return None if result == "passed" else result or "crashed"


def repairs_of(module):
    after = [repairs.AFTER_IMPORT[module].__name__] if module in repairs.AFTER_IMPORT else []
    return [*(edit.old for edit in repairs.SOURCE_EDITS.get(module, ())), *after]


if __name__ == "__main__":
    modules = repairs.SOURCE_EDITS.keys() | repairs.AFTER_IMPORT.keys()
    print(json.dumps({m: {name: outcome(m, name) for name in ["", *repairs_of(m)]} for m in modules}))
