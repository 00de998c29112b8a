"""What the runner's fork server imports once, so that no step has to."""

import importlib
import logging

# With a handler in place, importing fairseq does not log to the user's terminal.
logging.getLogger().addHandler(logging.NullHandler())

for _name in ("fairseq_syntax.pipeline.stages.decoding", "torch._dynamo"):
    importlib.import_module(_name)
