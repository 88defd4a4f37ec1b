"""Time a training step, and print one JSON line. items_per_s counts real target tokens."""

import argparse
import json

from benchmarks.transformer import WORKLOADS, measure

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("workload", choices=WORKLOADS)
parser.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
parser.add_argument("--eager", action="store_true", help="run without mg.compile")
parser.add_argument(
    "--steps", type=int, default=48, choices=range(1, 49), metavar="1..48", help="batches a pass"
)
options = parser.parse_args()
print(json.dumps(measure(options.workload, options.device, not options.eager, options.steps)))
