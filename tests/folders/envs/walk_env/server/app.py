from openenv.core.env_server import create_app

try:
    from ..models import WalkAction, WalkObservation
    from .walk_environment import WalkEnvironment
except ImportError:
    from models import WalkAction, WalkObservation
    from server.walk_environment import WalkEnvironment

app = create_app(WalkEnvironment, WalkAction, WalkObservation, env_name="walk_env")
