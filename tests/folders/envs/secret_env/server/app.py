from models import SecretAction, SecretObservation
from openenv.core.env_server import create_app

from .secret_environment import SecretEnvironment

app = create_app(SecretEnvironment, SecretAction, SecretObservation, env_name="secret_env", max_concurrent_envs=16)
