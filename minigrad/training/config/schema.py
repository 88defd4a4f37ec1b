"""The settings that every task has. docs/training.md describes them for users."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator, model_validator
from pydantic_core import to_jsonable_python

from minigrad.training.config.validation import PathSetting, Section
from minigrad.training.config.yaml_files import CommandLineText, Document, expanded, map_values

Precision = Literal["auto", "float32", "bfloat16", "float16"]
Interval = Annotated[int, Field(gt=0, lt=2**63)]  # A huge one is a way to say "never".

MOST_STEPS = 10_000_000_000


class ClassSettings(Section, extra="allow"):
    """The name of a class. Every other key is one of its arguments."""

    name: str

    @property
    def arguments(self) -> dict[str, Any]:
        assert self.model_extra is not None
        return self.model_extra


class ModelSettings(ClassSettings):
    name: str = "transformer"  # or my_file.py:MyModel, or package.module:MyModel
    pretrained: str | None = None  # a folder or a Hugging Face name

    @field_validator("pretrained", mode="before")
    @classmethod
    def _anchor_folder(cls, name: Any, info: ValidationInfo) -> Any:
        if not (isinstance(name, str) and name):
            return name
        start = Path.cwd() if isinstance(name, CommandLineText) else config_folder(info)
        folder = start / expanded(name)
        return str(folder) if folder.is_dir() else name


class OptimizerSettings(ClassSettings):
    name: Literal[
        "adamw",
        "adam",
        "adadelta",
        "adafactor",
        "adagrad",
        "adamax",
        "muon",
        "nadam",
        "radam",
        "rmsprop",
        "sgd",
    ] = "adamw"
    # What weight_decay acts on: "all", "matrices", or the name of one of the model's parts.
    decayed: str = "all"


class ScheduleSettings(Section):
    name: Literal["inverse_sqrt", "cosine", "constant"] = "inverse_sqrt"
    warmup_steps: Annotated[int, Field(ge=0, le=MOST_STEPS)] = 400
    floor: Annotated[float, Field(ge=0, le=1)] = 0.0  # where a cosine ends, as a share of its peak

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        if self.floor and self.name != "cosine":
            raise ValueError("floor goes with the name cosine")
        return self


class TrainingSettings(Section):
    steps: Annotated[int, Field(gt=0, le=MOST_STEPS)] = 10_000
    # The batches in an update. None is one for each rank.
    accumulate: Annotated[int, Field(gt=0, le=65_536)] | None = None
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1
    clip_norm: PositiveFloat | None = 1.0
    skip_limit: Interval = 20  # this many steps in a row that are not finite stop the run
    compile: bool = True
    detect_anomaly: bool = False
    log_every: Interval = 50
    validate_every: Interval = 1000
    checkpoint_every: Interval = 1000
    # The average is the mean of this many checkpoints, which are `average_every` steps apart.
    average_last: Annotated[int, Field(gt=0, le=10_000)] = 1
    average_every: Interval | None = None  # None is checkpoint_every
    best_by: Literal["loss", "bleu"] = "loss"  # on the validation data
    keep_best: bool | None = None  # None lets the validation score choose the final model
    patience: Interval | None = None  # stop after this many validations that are no better

    @model_validator(mode="after")
    def _choose_one_final_model(self) -> Self:
        if self.ends_with_best and self.average_last > 1:
            key = "keep_best" if self.keep_best else "patience"
            raise ValueError(f"choose {key} or average_last, not both")
        return self

    @property
    def ends_with_best(self) -> bool:
        return bool(self.keep_best) or self.patience is not None

    @property
    def averaged_steps(self) -> list[int]:
        """The last step, and the latest multiples of the spacing before it."""
        spacing = self.average_every or self.checkpoint_every
        earlier = range(spacing, self.steps, spacing)
        return [*earlier[max(0, len(earlier) + 1 - self.average_last) :], self.steps]


class Config(Section):
    """A task's own config adds its sections to these."""

    # The keys, or whole sections, that a resumed run may change.
    changeable: ClassVar[tuple[str, ...]] = ("output", "device", "precision", "profile", "training")
    default_model: ClassVar[str] = "transformer"

    task: str = "translation"
    output: PathSetting
    device: str = "auto"
    precision: Precision = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 1
    profile: bool = False
    model: ModelSettings = Field(default_factory=ModelSettings)
    optimizer: OptimizerSettings = Field(default_factory=OptimizerSettings)
    schedule: ScheduleSettings = Field(default_factory=ScheduleSettings)
    training: TrainingSettings = Field(default_factory=TrainingSettings)

    @model_validator(mode="after")
    def _complete(self, info: ValidationInfo) -> Self:
        self.output = config_folder(info) / self.output
        if "name" not in self.model.model_fields_set:
            self.model.name = self.default_model
        return self

    def to_document(self) -> Document:
        """The settings as YAML holds them. pydantic's own way fails on a path that is not UTF-8."""
        return map_values(_plain, self.model_dump())


def _plain(value: Any) -> Any:
    is_text = isinstance(value, Path | CommandLineText) or type(value) is str
    return str(value) if is_text else to_jsonable_python(value)


def config_folder(info: ValidationInfo) -> Path:
    """Where the paths in the config file start."""
    assert isinstance(info.context, Path)
    return info.context
