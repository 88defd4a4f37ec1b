"""What a run reports while it trains: metrics.jsonl, and a bar or plain lines."""

import json
import logging
from pathlib import Path
from typing import Any

from tqdm import tqdm

from minigrad.training.files import write_atomically

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, path: Path, step: int, steps: int, unit: str) -> None:
        """Carry on after `step`. The steps that an interrupted run logged after it come again."""
        lines = path.read_bytes().split(b"\n")[:-1] if step and path.exists() else []
        kept = [line + b"\n" for line in lines if json.loads(line)["step"] <= step]
        write_atomically(path, b"".join(kept))
        self._path, self._unit = path, unit
        # disable=None shows the bar on a terminal only.
        self.bar = tqdm(initial=step, total=steps, unit="step", dynamic_ncols=True, disable=None)

    def write(self, record: dict[str, Any]) -> None:
        with self._path.open("a", encoding="utf-8", newline="\n") as file:
            file.write(json.dumps(record) + "\n")
        speed = record[f"{self._unit}_per_second"]
        status = f"loss {record['loss']:.4g}, {speed:,} {self._unit}/s"
        self.bar.set_postfix_str(status, refresh=False)
        if "valid_loss" in record:
            log.info(f"step {record['step']}: {status}, validation loss {record['valid_loss']:.4g}")
        elif self.bar.disable:
            log.info(f"step {record['step']}: {status}")
