"""The trainer: configs, the loop, tasks, checkpoints and scores."""

from minigrad.training.runs import load_run

__all__ = ["load_run"]
