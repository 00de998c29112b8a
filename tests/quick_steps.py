"""For the fork server of the tests' runs, and the commands that it forks."""

import gc
import logging
import os
import sys
from importlib.metadata import entry_points

from fairseq_syntax.study.stages import timing
from tests.quick_config import prepare

timing._TIMED_BATCHES = 2
prepare()
gc.freeze()


def run_program(program, arguments, cwd, environment, streams):
    os.chdir(cwd)
    os.environ.update(environment)
    for descriptor, path in enumerate(streams):
        os.dup2(os.open(path, os.O_RDWR), descriptor)
    sys.stdin = os.fdopen(0)
    if program != "fairseq-syntax":  # fairseq does this as it is imported.
        log_format = "%(asctime)s | %(levelname)s | %(name)s | %(message)s"
        logging.basicConfig(format=log_format, level="INFO", stream=sys.stdout, force=True)
    sys.argv = [program, *map(str, arguments)]
    sys.exit(entry_points(group="console_scripts")[program].load()())
