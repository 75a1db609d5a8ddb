from models import TallyAction, TallyObservation
from openenv.core.env_server import create_app

from .tally_environment import TallyEnvironment

app = create_app(TallyEnvironment, TallyAction, TallyObservation, env_name="tally_env", max_concurrent_envs=16)
