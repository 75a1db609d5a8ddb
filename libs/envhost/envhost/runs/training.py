"""A training run's settings. They never contain a secret, because the gateway and the checkpoint store them."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from envhost import Model, Split
from envhost.description import Description, TaskInfo
from envhost.redaction import hide_in_urls
from envhost.runs.errors import RunError, require_task

DEFAULT_MODEL = "Qwen/Qwen2.5-0.5B-Instruct"
DEFAULT_DATASET = "SecureFinAI-Lab/Regulations_QA"
CHOSEN = ("adapt", "rank", "layers", "bfloat16", "batch", "learning_rate", "entropy", "eval_episodes")
"""If one of these settings is not given, the run may choose a value other than the field's default."""
_FREE_ON_RESUME = {"updates", "checkpoint_every", "eval_episodes", "eval_split", "eval_seed", "backend"}


class TrainingError(RunError):
    """A training run cannot start or continue with its settings. The message names the cause.

    This is an `EnvhostError` with the code `invalid`.
    """


class Settings(Model):
    """The settings of a training run. Each field is also an argument or a flag of `envhost train`.

    If you do not set `adapt`, `rank`, `layers`, `bfloat16`, `batch`, `learning_rate`, `entropy` or `eval_episodes`, the
    run chooses a value that suits the device and the task, which may differ from the field's default.

    Attributes:
        trainer: `reinforce` or `grpo`.
        env: The name of a hosted environment.
        options: The options of every reset.

    Example:
        ```python
        settings = Settings(trainer="grpo", env="cloudarena", task="triage", updates=25)
        ```
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    trainer: Literal["reinforce", "grpo"]
    env: str
    task: str | None = Field(None, description="The task to train on. By default, the environment chooses.")
    options: dict[str, Any] = {}
    seed: int = Field(0, ge=0, description="Seeds the episodes, the sampling and the adapter's initial weights.")

    model: str = Field(DEFAULT_MODEL, min_length=1, description="The model: a Hugging Face name, or a folder.")
    backend: Literal["auto", "peft", "unsloth"] = Field(
        "auto", description="The LoRA library. auto uses Unsloth if it is installed and there is a GPU, or else PEFT."
    )
    depth: int | None = Field(None, ge=1, description="Keep only this many of the model's first layers.")
    adapt: Literal["layers", "head"] = Field(
        "layers", description="Where to add LoRA. head adapts only the output layer, which learns a choice quickly."
    )
    rank: int = Field(16, ge=1, description="The rank of the LoRA adapter.")
    layers: int = Field(4, ge=0, description="How many of the last layers to train. 0 trains all of them.")
    bfloat16: bool = Field(False, description="Multiply in bfloat16 on a CPU. This is much faster on some CPUs.")
    actions: Literal["auto", "choose", "write"] = Field(
        "auto", description="Whether the model chooses a named action or writes JSON. auto chooses if it can."
    )
    max_tokens: int = Field(256, ge=1, description="The maximum number of tokens in a reply.")
    temperature: float = Field(1.0, gt=0, description="The sampling temperature.")

    updates: int = Field(100, ge=0, description="The total number of updates. Raise it to continue a finished run.")
    batch: int = Field(8, ge=1, description="How many episodes each update uses.")
    max_steps: int = Field(200, ge=1, description="Give up an episode after this many steps.")
    learning_rate: float | None = Field(None, gt=0, description="The learning rate of the Adam optimiser.")
    clip: float = Field(1.0, gt=0, description="Clip the gradient to this norm.")
    kl: float = Field(0.0, ge=0, description="The weight of the KL divergence from the untrained model.")
    entropy: float = Field(0.1, ge=0, description="The weight of the entropy bonus.")

    discount: float = Field(1.0, ge=0, le=1, description="The discount factor for the rewards of later steps.")
    dataset: str | None = Field(
        None, description=f"Mix in questions from a local file or the hub. With no value: {DEFAULT_DATASET}."
    )
    dataset_share: float = Field(0.25, gt=0, lt=1, description="The fraction of each batch that is questions.")
    question_column: str | None = Field(None, description="The column of questions. By default, it is found by name.")
    answer_column: str | None = Field(None, description="The column of answers. By default, it is found by name.")

    group: int = Field(8, ge=2, le=256, description="K, the number of samples for each state or scenario.")
    whole_episodes: bool = Field(
        False, description="Play each sample to the end and score it by its return, so that delayed rewards count."
    )
    scale: Literal["std", "none"] = Field(
        "none", description="std divides advantages by the group's standard deviation."
    )

    checkpoint_every: int = Field(10, ge=1, description="Save a checkpoint after this many updates.")
    eval_episodes: int = Field(50, ge=0, description="How many greedy episodes to score the trained model on.")
    eval_split: Split = Field("validation", description="The split of the final evaluation.")
    eval_seed: int = Field(0, ge=0, lt=2**31, description="The first seed of the final evaluation.")

    @field_validator("model", "dataset")
    @classmethod
    def _no_secret(cls, name: str | None) -> str | None:
        if name and hide_in_urls(name) != name:
            raise ValueError("leave out the password or key, since it is stored and shown; set HF_TOKEN instead")
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.dataset and self.trainer != "reinforce":
            raise ValueError("only reinforce mixes in a data set")
        if self.whole_episodes and self.trainer != "grpo":
            raise ValueError("whole_episodes is for grpo; reinforce always plays whole episodes")
        if self.adapt == "head" and (self.dataset or self.actions == "write"):
            raise ValueError("the head alone can learn to choose, but not to write; adapt the layers")
        if self.backend == "unsloth" and not self.suits_unsloth():
            raise ValueError("Unsloth adapts the layers of a whole model; use the peft backend")
        episodes = self.batch * (1 - self.dataset_share if self.dataset else 1)
        if self.trainer == "reinforce" and episodes < 2:
            raise ValueError("the baseline needs at least 2 episodes in an update; raise the batch")
        return self

    def task_in(self, env: Description) -> TaskInfo | None:
        """Find the task that the run trains on.

        Args:
            env: The environment's description.

        Returns:
            The task named by `task`, or the environment's first task if none is named. None if there is no such task.
        """
        return next((task for task in env.tasks if self.task in (task.id, None)), None)

    def require_playable(self, env: Description) -> None:
        """Check that these settings can train on an environment. `train` does this for you.

        Args:
            env: The environment's description.

        Raises:
            TrainingError: The task is unknown, a split has no rows, or the settings need choices and there are none.
        """
        if self.task is not None:
            require_task(env, self.task, TrainingError)
        if task := self.task_in(env):
            if task.rows_in("train") == 0:
                raise TrainingError(f"the task {task.id} has no rows in train")
            if self.eval_episodes and task.rows_in(self.eval_split) == 0:
                raise TrainingError(f"the task {task.id} has no rows in {self.eval_split}; choose another --eval-split")
        if (self.actions == "choose" or self.adapt == "head") and not env.choices:
            raise TrainingError(f"{env.name} names no actions to choose from; adapt the layers, and have them write")

    def suits_unsloth(self) -> bool:
        """Return whether these settings allow Unsloth, which only adapts the layers of a complete model."""
        return self.backend != "peft" and self.adapt == "layers" and self.depth is None

    def identity(self) -> dict[str, Any]:
        """Return the settings that must not change when a run is resumed."""
        return self.model_dump(mode="json", exclude=_FREE_ON_RESUME)
