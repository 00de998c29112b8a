"""What a pretrained encoder costs: its states against the whole encoder's, and translating with it.

    python -m benchmarks.encoder SOURCE --encoder NAME --model MODEL_DIR --plain MODEL_DIR

`--model` was trained with the encoder NAME, and `--plain` is the same system without it. Each ratio is the
median of three rounds on the lines of SOURCE, in CPU time on one thread, without loading.
"""

import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from statistics import median

import torch
from transformers import AutoModel, AutoTokenizer

import fairseq_syntax
from fairseq_syntax.speedups.memory import keep_freed_memory
from fairseq_syntax.study.stages.timing import encoder_of_lines
from fairseq_syntax.text.lines import read_lines
from fairseq_syntax.text.parallel import chunked

Work = Callable[[], object]
_ROUNDS = 3
_PEER_BATCH = 32


def speed_ratios(work: Work, peer: Work) -> list[float]:
    def seconds(run: Work) -> float:
        start = time.process_time()
        run()
        return time.process_time() - start

    return sorted(seconds(peer) / seconds(work) for _ in range(_ROUNDS))


def our_states(name: str, lines: list[str]) -> Work:
    encoder, tokens = encoder_of_lines(name, lines)
    encoder(tokens[:1])
    return lambda: encoder(tokens)


def all_layers(name: str, lines: list[str]) -> Work:
    """transformers as it is, in bf16, on batches that are sorted by length."""
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).bfloat16()

    @torch.no_grad()
    def run() -> None:
        for batch in chunked(sorted(lines, key=len), _PEER_BATCH):
            model(**tokenizer(batch, padding=True, truncation=True, return_tensors="pt"))

    return run


def translating(folder: Path, lines: list[str]) -> Work:
    model = fairseq_syntax.load(folder, device="cpu", threads=1)
    model.translate(lines[:1])
    return lambda: model.translate(lines)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--encoder", required=True)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--plain", type=Path, required=True)
    args = parser.parse_args()
    torch.set_num_threads(1)
    keep_freed_memory()
    lines = list(read_lines(args.source))
    contests = {
        "states, against all layers": (our_states(args.encoder, lines), all_layers(args.encoder, lines)),
        "translating, against no encoder": (translating(args.model, lines), translating(args.plain, lines)),
    }
    for title, contenders in contests.items():
        ratios = speed_ratios(*contenders)
        print(f"{title}: {median(ratios):.2f}x the speed ({ratios[0]:.2f}-{ratios[-1]:.2f})")


if __name__ == "__main__":
    main()
