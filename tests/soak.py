"""Many jobs with random kills and duplicate deliveries. Too long for CI: run it with `make soak`."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from sinan_core.local.emulator import Emulator
from sinan_core.local.model import ModelServer
from sinan_core.local.resources import FAKE_CREDENTIALS
from tests.support.killing import Ordeal

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--jobs", type=int, default=1000)
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
os.environ.update(FAKE_CREDENTIALS)

with tempfile.TemporaryDirectory() as folder, Emulator(record=False) as aws, ModelServer(record=False) as model:
    ordeal = Ordeal(Path(folder), aws, model, options.seed)
    tally = ordeal.run(options.jobs, max(options.jobs // 10, 1), calls_between_kills=(100, 600))
print(", ".join(f"{name}: {count}" for name, count in tally.items()))
sys.exit(any(tally[name] for name in ("lost", "repeated effects", "out of order", "dead letters")))
