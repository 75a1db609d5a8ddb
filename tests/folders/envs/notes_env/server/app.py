from openenv.core.env_server import CallToolAction, CallToolObservation, create_app

from .notes_environment import NotesEnvironment

app = create_app(NotesEnvironment, CallToolAction, CallToolObservation, env_name="notes_env", max_concurrent_envs=16)
