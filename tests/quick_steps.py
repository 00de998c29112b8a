"""For the fork server of the tests' runs."""

import gc

from tests.quick_config import prepare

prepare()
gc.freeze()
