"""What the runner's fork server imports once, so that no step has to."""

import atexit
import gc
import importlib
import logging

# With a handler in place, importing fairseq does not log to the user's terminal.
logging.getLogger().addHandler(logging.NullHandler())

gc.disable()
for _name in ("fairseq_syntax.study.stages.decoding", "sacremoses", "scipy.optimize", "torch._dynamo"):
    importlib.import_module(_name)
# Each step's collector would otherwise walk, and so copy, every object of torch and fairseq.
gc.freeze()
gc.enable()
# Or the extension modules of a CUDA torch report their frozen objects as leaks.
atexit.register(gc.unfreeze)
