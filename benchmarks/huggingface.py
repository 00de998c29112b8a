"""Hugging Face's translators at their real sizes: agreement with transformers, and what fine-tuning costs."""

import json
import os
import random
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

from benchmarks import translators
from benchmarks.material import TATOEBA, run_quietly
from benchmarks.translators import largest_difference, our_log_probs, shape, their_log_probs
from fairseq_syntax.data.checkpoint_files import read_state
from fairseq_syntax.data.text_store import binarize_text
from fairseq_syntax.inference.pack import pack_translator
from fairseq_syntax.inference.translator import Options, Translator
from fairseq_syntax.models.finetuning import shape_flags
from fairseq_syntax.recipes.flags import TRANSLATION, command_line
from fairseq_syntax.text.corpus import Pair, read_corpus
from fairseq_syntax.text.lines import write_lines
from fairseq_syntax.text.parallel import chunked
from fairseq_syntax.text.segmenters import Segmenter
from fairseq_syntax.text.subwords import load_subwords

LANGS = "zh", "en"
SHAPES = {
    "marian": shape(512, 6, 8, 512),
    "m2m100": shape(1024, 12, 16, 1024) | {"vocab_size": 128_112},
    "nllb": shape(1024, 12, 16, 1024) | {"vocab_size": 256_206},
    "mbart50": shape(1024, 12, 16, 1024) | {"activation_function": "relu"},
    "trained": shape(128, 2, 4, 512),
}
# A chain costs what a parser's tree does.
TUNING: dict[str, object] = {"arch": "transformer_share_equal", "tree_source": "chain", "max_update": 3}
TUNING |= {"lr": 1e-4, "weight_decay": 0.01, "label_smoothing": 0.1, "max_tokens": 1000}
_SCORED, _TRANSLATED, _EPOCHS = 20, 500, 6


def make(name: str, pairs: list[Pair], folder: Path) -> None:
    folder.mkdir(parents=True)
    lines = [line for pair in pairs for line in pair]
    if name == "mbart50":
        from huggingface_hub import hf_hub_download

        model = Path(hf_hub_download("FacebookAI/xlm-roberta-base", "sentencepiece.bpe.model")).read_bytes()
        tokenizer = translators.multilingual_tokenizer(folder, name, model)
    elif name in translators.CODES:
        model = translators.learn_model(lines, "bpe", 256_000 if name == "nllb" else 128_003)
        tokenizer = translators.multilingual_tokenizer(folder, name, model)
    else:
        tokenizer = translators.marian_tokenizer(folder, pairs, size=65_001 if name == "marian" else 0)
    translator = translators.random_model("marian" if name == "trained" else name, tokenizer, **SHAPES[name])
    if name == "trained":
        learn(translator, tokenizer, pairs)
    tokenizer.save_pretrained(folder)
    translator.save_pretrained(folder)
    print(f"{name}: {translator.num_parameters():,} parameters, {translator.config.vocab_size:,} tokens")


def learn(model: Any, tokenizer: Any, pairs: list[Pair]) -> None:
    batches = list(chunked(sorted(pairs, key=lambda pair: len(pair[1])), 64))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, _EPOCHS * len(batches), pct_start=0.1)
    for epoch in range(_EPOCHS):
        for batch in random.Random(epoch).sample(batches, len(batches)):
            sources, targets = map(list, zip(*batch, strict=True))
            inputs = tokenizer(sources, text_target=targets, padding=True, return_tensors="pt")
            inputs.labels[inputs.labels == tokenizer.pad_token_id] = -100
            model(**inputs).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


def compare(name: str, theirs: Path, ours: Path, pairs: list[Pair]) -> None:
    found = largest_difference(
        their_log_probs(theirs, name, pairs[:_SCORED]), our_log_probs(ours, pairs[:_SCORED])
    )
    print(f"{name}, {theirs.name} and {ours.name}: log probabilities differ by {found:.1e} at most")
    if name != "trained":
        return
    lines = [source for source, _ in pairs]
    translator = Translator(ours)
    beams = translator.translate_prepared(translator.reader.prepare(list(enumerate(lines))), Options())
    tokenizer, model = translators.open_translator(theirs, name)
    for stops_early in (True, False):
        wanted = []
        for batch in chunked(lines, 20):
            inputs = tokenizer(batch, padding=True, return_tensors="pt")
            tokens = model.generate(**inputs, early_stopping=stops_early, max_length=100)
            wanted += tokenizer.batch_decode(tokens, skip_special_tokens=True)
        same = sum(best.text == line for (best,), line in zip(beams, wanted, strict=True))
        print(f"  {same} of {len(lines)} lines are the same, with early_stopping={stops_early}")


def finetune(start: Path, pairs: list[Pair], changes: dict[str, object], out: Path) -> None:
    work = out.with_name("training")
    files = {split: (work / f"{split}.zh", work / f"{split}.en") for split in ("train", "valid")}
    for split, own in (("train", pairs[_SCORED:]), ("valid", pairs[:_SCORED])):
        for path, lines in zip(files[split], zip(*own, strict=True), strict=True):
            write_lines(path, lines)
    subwords = start / "source.tokenizer", start / "target.tokenizer"
    dictionaries = start / "dict.zh.txt", start / "dict.en.txt"
    models = [load_subwords(path, raw=True) for path in subwords]
    binarize_text(work / "bin", LANGS, files, dictionaries=dictionaries, models=models)
    flags = TRANSLATION | shape_flags(read_state(start / "model.pt")) | TUNING | changes
    flags |= {"finetune_from_model": start / "model.pt", "save_dir": work}
    flags |= {
        "user_dir": "fairseq_syntax",
        "log_format": "json",
        "log_interval": 1,
        "no_epoch_checkpoints": True,
    }
    flags["num_workers"] = 0  # A forked worker would keep a copy of the weights as they were.
    with (work / "log").open("w") as log:
        process = subprocess.Popen(
            ["fairseq-train", work / "bin", *command_line(flags)], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((work / "log").read_text()[-3000:])
    log_lines = (work / "log").read_text().splitlines()
    updates = [json.loads(line[line.index("{") :]) for line in log_lines if "train_inner" in line]
    costs = ", ".join(f"{update['wpb']} target subwords in {update['train_wall']} s" for update in updates)
    print(f"  {flags['arch']} took {usage.ru_maxrss / 2**20:.1f} GiB at most: {costs}")
    print(f"  from start to end, {usage.ru_utime + usage.ru_stime:.0f} s of CPU time")
    segmenters = Segmenter("zh", "none"), Segmenter("en", "none")
    pack_translator([work / "checkpoint_last.pt"], start, segmenters, subwords, out, beam=4)
    shutil.rmtree(work)


def apart(function: Callable[..., None], *arguments: object) -> None:
    """In a process of its own, which gives its memory back."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds Tatoeba, as for `run --data-dir`")
    parser.add_argument("work", type=Path, help="a new folder with room for 20 GB")
    parser.add_argument("--only", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--flags", type=json.loads, default={}, help="other flags for fine-tuning, as JSON")
    args = parser.parse_args()
    pairs = list(read_corpus([args.data / TATOEBA], LANGS, columns=(2, 1)))
    random.Random(1).shuffle(pairs)
    held_out, training = pairs[:_TRANSLATED], pairs[_TRANSLATED:]
    for name in args.only:
        original, packed, tuned, back = (
            args.work / name / one for one in ("original", "packed", "tuned", "back")
        )
        apart(make, name, training, original)
        run_quietly("fairseq-syntax", "pack", original, "-s", "zh", "-t", "en", "--out", packed)
        apart(compare, name, original, packed, held_out)
        apart(finetune, packed, training, args.flags, tuned)
        run_quietly("fairseq-syntax", "export", tuned, "--to", "transformers", "--out", back)
        apart(compare, name, back, tuned, held_out)


if __name__ == "__main__":
    main()
