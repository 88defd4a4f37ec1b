"""The settings that every task has. docs/training.md describes them for users."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from minigrad.training.documents import CommandLineText
from minigrad.training.sections import PathSetting, Section, as_path

Precision = Literal["auto", "float32", "bfloat16"]


class ClassSettings(Section, extra="allow"):
    """The name of a class. Every other key is one of its arguments."""

    name: str

    @property
    def arguments(self) -> dict[str, Any]:
        assert self.model_extra is not None
        return self.model_extra


class ModelSettings(ClassSettings):
    name: str = "transformer"  # or my_file.py:MyModel, or package.module:MyModel

    @field_validator("name", mode="before")
    @classmethod
    def _anchor_file(cls, name: Any, info: ValidationInfo) -> Any:
        if not isinstance(name, str) or ".py:" not in name:
            return name
        file, _, class_name = name.rpartition(":")
        path = as_path(CommandLineText(file) if isinstance(name, CommandLineText) else file)
        return f"{config_folder(info) / path}:{class_name}"

    @property
    def file(self) -> Path | None:
        place = self.name.rpartition(":")[0]
        return Path(place) if place.endswith(".py") else None


class OptimizerSettings(ClassSettings):
    name: Literal["adamw", "adam", "sgd"] = "adamw"


class ScheduleSettings(Section):
    name: Literal["inverse_sqrt", "cosine", "constant"] = "inverse_sqrt"
    warmup_steps: NonNegativeInt = 400


class TrainingSettings(Section):
    steps: PositiveInt = 10_000
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1
    clip_norm: PositiveFloat | None = 1.0
    compile: bool = True
    log_every: PositiveInt = 50
    validate_every: PositiveInt = 1000
    checkpoint_every: PositiveInt = 1000
    average_last: PositiveInt = 1  # the final model is the mean of this many checkpoints,
    average_every: PositiveInt | None = None  # this many steps apart; None is checkpoint_every

    @property
    def averaged_steps(self) -> list[int]:
        """The last step, and the latest multiples of the spacing before it."""
        spacing = self.average_every or self.checkpoint_every
        earlier = range(spacing, self.steps, spacing)
        return [*earlier[max(0, len(earlier) + 1 - self.average_last) :], self.steps]


class Config(Section):
    """A task's own config adds its sections to these."""

    # The keys, or whole sections, that a resumed run may change.
    changeable: ClassVar[tuple[str, ...]] = ("output", "device", "precision", "training")

    task: str = "translation"
    output: PathSetting
    device: str = "auto"
    precision: Precision = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    model: ModelSettings = Field(default_factory=ModelSettings)
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)

    @model_validator(mode="after")
    def _anchor_output(self, info: ValidationInfo) -> Self:
        self.output = config_folder(info) / self.output
        return self


def config_folder(info: ValidationInfo) -> Path:
    """Where the paths in the config file start."""
    assert isinstance(info.context, Path)
    return info.context
