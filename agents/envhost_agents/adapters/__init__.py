"""Adapters that present hosted environments to training libraries. The modules `sb3` and `skyrl` have two more."""

from envhost_agents.adapters.gym import GymEnv, GymVectorEnv
from envhost_agents.adapters.trl import EnvironmentFactory

__all__ = ["EnvironmentFactory", "GymEnv", "GymVectorEnv"]
