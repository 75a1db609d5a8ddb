"""Hosted environments in the shapes that other trainers expect. The modules `sb3` and `skyrl` have two more."""

from envhost_agents.adapters.gym import GymEnv, GymVectorEnv
from envhost_agents.adapters.trl import EnvironmentFactory

__all__ = ["EnvironmentFactory", "GymEnv", "GymVectorEnv"]
