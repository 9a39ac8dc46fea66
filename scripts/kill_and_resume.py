#!/usr/bin/env python3
"""Kill a run at random moments, resume it each time, and compare it with an unbroken run.

scripts/kill_and_resume.py BINARY SCENE [--kills 30] [flags for `gausplat train` ...]
"""

import argparse
import filecmp
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def saved_step(run: Path) -> int:
    states = run.glob("checkpoints/step_*.state")
    return max((int(path.stem.removeprefix("step_")) for path in states), default=0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("binary")
    parser.add_argument("scene")
    parser.add_argument("--kills", type=int, default=30)
    args, flags = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as folder:
        whole, broken = Path(folder, "whole"), Path(folder, "broken")
        train = [args.binary, "train", args.scene, *flags]
        subprocess.run([*train, "-o", whole], check=True)
        steps = json.loads((whole / "report.json").read_text())["steps"]
        every = max(1, steps // (4 * args.kills))
        resume = [*train, "-o", broken, "--resume", "--checkpoint-every", str(every)]

        checkpoint_seconds = 1.0
        for kill in range(args.kills):
            before, start = saved_step(broken), time.monotonic()
            run = subprocess.Popen(resume, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            # Every third kill comes early, often before the first checkpoint.
            if kill % 3 == 2:
                time.sleep(random.uniform(0, checkpoint_seconds))
            else:
                while run.poll() is None and saved_step(broken) == before:
                    time.sleep(0.002)
                first = time.monotonic()
                checkpoint_seconds = first - start
                while run.poll() is None and saved_step(broken) <= before + every:
                    time.sleep(0.002)
                time.sleep(random.uniform(0, time.monotonic() - first))
            if run.poll() is not None:
                sys.exit(f"the run ended by itself, with code {run.returncode}: give more --steps")
            run.kill()
            run.wait()
            print(f"kill {kill + 1}: the newest checkpoint is at step {saved_step(broken)}")

        subprocess.run(resume, check=True)
        same = filecmp.cmp(whole / "splats.ply", broken / "splats.ply", shallow=False)
        print("the same bytes" if same else "THE RESULTS DIFFER")
        return int(not same)


if __name__ == "__main__":
    sys.exit(main())
