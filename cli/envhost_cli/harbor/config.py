"""The parts of `task.toml` that envhost reads. The names and defaults are those of Harbor 0.26.0."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from envhost.shell.messages import LONGEST_COMMAND_S

_TEMPLATE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}")
_MEGABYTES = {"K": 1 / 1024, "M": 1, "G": 1024}


def _without_templates(variables: dict[str, str]) -> dict[str, str]:
    """Replace each `${NAME:-default}` with its default, and reject a `${NAME}` that has none.

    Harbor takes such values from the host's variables. envhost would store them and expose them to the agent's code.
    """
    found = {name: _TEMPLATE.fullmatch(value) for name, value in variables.items()}
    if needed := [match[1] for match in found.values() if match and match[2] is None]:
        raise ValueError(f"it needs this machine's variable {needed[0]}, and a sandbox gets none")
    return variables | {name: match[2] for name, match in found.items() if match}


_VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Variables = Annotated[dict[_VariableName, str], AfterValidator(_without_templates)]
_Seconds = Annotated[float, Field(gt=0), AfterValidator(lambda seconds: min(seconds, LONGEST_COMMAND_S))]
_Size = Annotated[str, Field(pattern=r"^ *\d+(\.\d+)? *[KMGkmg] *$")]
_Network = Literal["no-network", "public", "allowlist"]


class _Table(BaseModel):
    """Unknown keys are ignored, as in Harbor."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Environment(_Table):
    build_timeout_sec: _Seconds = 600
    docker_image: Annotated[str, Field(pattern=r"^\w[\w.:/@-]*$")] | None = None
    workdir: Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$")] | None = None
    env: _Variables = {}
    os: str = "linux"
    gpus: int | None = None
    tpu: Any = None
    mcp_servers: list[Any] = []
    healthcheck: Any = None
    network_mode: _Network | None = None
    allow_internet: bool = True
    memory_mb: int | None = None
    memory: _Size | None = None

    @property
    def wanted_memory_mb(self) -> float:
        size = (self.memory or "0M").strip().upper()
        return self.memory_mb or float(size[:-1]) * _MEGABYTES[size[-1]]


class Agent(_Table):
    timeout_sec: _Seconds | None = None
    user: str | int | None = None
    network_mode: _Network | None = None


class Verifier(_Table):
    timeout_sec: _Seconds = 600
    env: _Variables = {}
    user: str | int | None = None
    network_mode: _Network | None = None
    environment_mode: Literal["shared", "separate"] | None = None
    environment: Environment | None = None
    collect: list[Any] = []

    @property
    def mode(self) -> str | None:
        return self.environment_mode or ("separate" if self.environment else None)


class Solution(_Table):
    env: _Variables = {}


class Artifact(_Table):
    source: str
    exclude: list[str] = []


class Step(_Table):
    name: Annotated[str, Field(pattern=r"^[^/\x00]*[^/\x00.]$")]
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    min_reward: float | dict[str, float] | None = None
    healthcheck: Any = None
    artifacts: list[str | Artifact] = []


class TaskConfig(_Table):
    metadata: dict[str, Any] = {}
    environment: Environment = Environment()
    agent: Agent = Agent()
    verifier: Verifier = Verifier()
    solution: Solution = Solution()
    artifacts: list[str | Artifact] = []
    steps: list[Step] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"

    @property
    def wants_network(self) -> bool:
        usual = self.environment.network_mode or ("public" if self.environment.allow_internet else "no-network")
        return any((each.network_mode or usual) != "no-network" for each in (self.agent, self.verifier))
