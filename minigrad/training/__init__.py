"""The trainer: configs, the loop, tasks, checkpoints and scores."""

from minigrad.training.components import build_model
from minigrad.training.config import Config
from minigrad.training.runs import load_run
from minigrad.training.task import Task

__all__ = ["Config", "Task", "build_model", "load_run"]
