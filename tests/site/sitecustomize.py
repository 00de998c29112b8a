"""Each process that a test starts runs this. Collecting garbage is a third of importing torch and exiting."""

import atexit
import gc

gc.set_threshold(200_000)
atexit.register(gc.freeze)
