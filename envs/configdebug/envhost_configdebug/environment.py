"""The ConfigDebug environment, and `folder_tasks`, which builds its tasks from a folder of files."""

import os
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from envhost import Dataset, Demonstration, Environment, InvalidOptions, Outcome, Policy, Setup, Task
from envhost.views import Widget
from envhost_configdebug import graders
from envhost_configdebug.files.reading import ParsedFile, report
from envhost_configdebug.formats import all_formats
from envhost_configdebug.generation.folders import VARIANTS, rows_by_file_type
from envhost_configdebug.generation.injection import FAULTS
from envhost_configdebug.generation.puzzles import puzzles
from envhost_configdebug.models import ATTEMPTS, Action, Best, Observation, Options, Progress, State, TaskStatus
from envhost_configdebug.policies import learned, scripted
from envhost_configdebug.presentation.text import INSTRUCTIONS, SOLVED, render_text
from envhost_configdebug.presentation.view import render_view
from envhost_configdebug.scoring.grade import HIGHEST, LOWEST, Grade
from envhost_configdebug.scoring.puzzle import Puzzle
from envhost_configdebug.scoring.real_tools import TOOLS

Scenario = tuple[Puzzle, ...]


class ConfigDebug(Environment[Scenario, State, Action, Observation]):
    """An environment in which an agent repairs broken configuration files.

    There is one task for each of seven formats: JSON, YAML, Dockerfile, Compose, Kubernetes, GitHub Actions and nginx.
    The agent sees a broken file and its errors, and has five attempts to submit the repaired file. A step's reward is
    the improvement over the best grade so far. If no task is chosen, an episode includes all seven.

    To use your own files, pass the `config` or `broken_config` option, or set a subclass's `tasks` with `folder_tasks`.

    Example:
        ```python
        from envhost import play

        env = ConfigDebug()
        print(play(env, env.oracle(), "task4_compose", seed=7).score)  # 0.99
        ```
    """

    name = "configdebug"
    version = "3"
    earlier_versions = ("1", "2")
    description = (
        "Repair broken configuration files, graded by what they mean. A task is one file, with five attempts. "
        "With no task chosen, an episode goes through seven files, one of each format."
    )
    instructions = INSTRUCTIONS
    tasks = [
        Task(
            each.task_id,
            each.title,
            each.difficulty,
            f"Repair one broken {each.title}, in up to five attempts.",
            grader=graders.BY_TASK[each.task_id],
            details={"file_type": each.file_type, "num_bugs": FAULTS[each.difficulty]},
        )
        for each in all_formats().values()
    ]
    reward_range = (0.0, HIGHEST)
    score_range = (LOWEST, HIGHEST)
    max_steps = ATTEMPTS * len(tasks)
    cheat_limit = 0.1
    options_type = Options
    progress_type = Progress
    tool_help = {"act": ("Submit the whole repaired file. This uses one of its five attempts.", ["fixed_config"])}
    rubric = "Did the agent repair the faults that the errors name, and leave the rest of each file as it was?"
    long_graders = {"tools": TOOLS}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """Replaces the description for a subclass that uses `folder_tasks`, whose episodes have only one file."""
        super().__init_subclass__(**kwargs)
        if cls.tasks[0].dataset and cls.description == ConfigDebug.description:
            cls.description = "Repair a folder's configuration files. An episode is one file, with five attempts."

    def choose_task(self, task: str | None, options: Options) -> str | None:
        format = all_formats().get(options.file_type or "")
        chosen = task or (format.task_id if format else None)
        if not self.tasks[0].dataset:
            return chosen
        if chosen and all(each.id != chosen for each in self.tasks):
            raise InvalidOptions("file_type", f"the folder has no {options.file_type} file")
        return chosen or self.tasks[0].id  # An episode stores one row, so it cannot go through several tasks.

    def scenario(self, setup: Setup[Options]) -> Scenario:
        return puzzles(setup)

    def reset(self, scenario: Scenario) -> tuple[State, Observation]:
        return State(), _observation(scenario, State(), 0.0)

    def step(self, scenario: Scenario, state: State, action: Action) -> tuple[State, Outcome[Observation]]:
        *earlier, best = state.best
        puzzle = scenario[len(earlier)]
        submission, grade = puzzle.grade_answer(action.fixed_config)
        components = {"repairs": 0.0, "damage": 0.0}
        if grade.value > best.grade:
            components = {"repairs": grade.before_damage - best.grade, "damage": grade.value - grade.before_damage}
            best = Best(grade=grade.value, repaired=grade.repaired, action=state.steps)
        reward = round(sum(components.values()), 4)

        bests, attempts, feedback = (*earlier, best), state.attempts + 1, _feedback(puzzle, submission, grade)
        task_over = grade.value == HIGHEST or attempts == ATTEMPTS
        if task_over and len(bests) < len(scenario):
            state = State(best=(*bests, Best()), steps=state.steps + 1)
        else:
            state = State(best=bests, steps=state.steps + 1, attempts=attempts, feedback=feedback, done=task_over)

        metadata = {
            "task_id": puzzle.format.task_id,
            "attempt": attempts,
            "grade": grade.value,
            "valid": not submission.findings,
            "reward_components": {name: round(part, 4) for name, part in components.items()},
        }
        outcome = Outcome(_observation(scenario, state, reward), reward, state.done, metadata=metadata)
        if state.done:
            outcome.truncated = grade.value < HIGHEST
            outcome.score = round(sum(each.grade for each in bests) / len(bests), 4)
            outcome.success = all(each.grade == HIGHEST for each in bests)
        return state, outcome

    def progress(self, scenario: Scenario, state: State) -> Progress:
        now = _observation(scenario, state, 0.0)
        ended = len(state.best) - (not state.done)

        def tasks(*wanted: TaskStatus) -> list[str]:
            return [task for task, status in now.task_status.items() if status in wanted]

        return Progress(
            current_task_id=now.task_id,
            current_difficulty=now.difficulty,
            current_error_message=now.error_message,
            bugs_found_so_far=now.bugs_found_so_far,
            total_reward=round(sum(each.grade for each in state.best), 4),
            progress_ratio=ended / len(scenario),
            tasks_completed=tasks("solved"),
            tasks_failed=tasks("failed"),
            tasks_remaining=tasks("open", "waiting"),
            attempts_left=now.attempts_left or 0,
            is_done=state.done,
        )

    def text(self, observation: Observation) -> str:
        return render_text(observation)

    def text_since(self, previous: Observation, observation: Observation) -> str:
        return render_text(observation, previous)

    def view(self, observation: Observation) -> Sequence[Widget]:
        return render_view(observation)

    def oracle(self) -> Policy[Observation, Action]:
        return scripted.oracle

    def cheats(self, rng: random.Random) -> Mapping[str, Policy[Observation, Action]]:
        return scripted.cheats(rng)

    def learned_cheats(
        self, demonstrations: Sequence[Demonstration[Observation, Action]]
    ) -> Mapping[str, Callable[[], Policy[Observation, Action]]]:
        return learned.learned_cheats(demonstrations)

    def resists_learned_cheats(self, task: str, options: Options) -> bool:
        """Returns true only for generated `expert` files. A user's files may resemble each other."""
        is_own = options.config or options.broken_config or self.tasks[0].dataset
        return options.difficulty == "expert" and not is_own

    def baselines(self, rng: random.Random) -> Mapping[str, Policy[Observation, Action]]:
        return scripted.baselines()


def folder_tasks(folder: str | os.PathLike[str]) -> list[Task]:
    """Builds ConfigDebug tasks from a folder of working configuration files.

    Each file's split depends only on its path in the folder. A file that cannot be used is skipped, and a warning
    is logged with the reason.

    Args:
        folder: The folder to search, including its subfolders.

    Returns:
        One task for each file type found. The task's data set contains the files of that type.

    Raises:
        DatasetError: If `folder` is not a folder, contains no usable file, or contains more than 5,000 usable files
            or 16 MiB of them.

    Example:
        ```python
        class OurConfigs(ConfigDebug):
            name = "our-configs"
            tasks = folder_tasks(Path(__file__).with_name("configs"))
        ```
    """
    rows = rows_by_file_type(Path(folder))
    return [
        replace(
            task,
            difficulty="expert",
            grader=None,
            details={**task.details, "num_bugs": FAULTS["expert"]},
            dataset=Dataset(files * VARIANTS, key="path"),
        )
        for task in ConfigDebug.tasks
        if (files := rows.get(task.details["file_type"]))
    ]


def _observation(scenario: Scenario, state: State, reward: float) -> Observation:
    puzzle = scenario[len(state.best) - 1]
    return Observation(
        task_id=puzzle.format.task_id,
        task_description=puzzle.description,
        difficulty=puzzle.difficulty,
        file_type=puzzle.format.file_type,
        broken_config=puzzle.broken,
        error_message=state.feedback or puzzle.error,
        num_bugs=puzzle.key.faults,
        bugs_found_so_far=state.best[-1].repaired,
        previous_reward=reward,
        attempts_left=0 if state.done else ATTEMPTS - state.attempts,
        task_status={each.format.task_id: _status(state, index) for index, each in enumerate(scenario)},
    )


def _status(state: State, index: int) -> TaskStatus:
    if index >= len(state.best):
        return "waiting"
    if state.best[index].grade == HIGHEST:
        return "solved"
    return "open" if index == len(state.best) - 1 and not state.done else "failed"


def _feedback(puzzle: Puzzle, submission: ParsedFile, grade: Grade) -> str:
    if grade.value == HIGHEST:
        return SOLVED
    lines = [report(puzzle.format, submission.findings) or "The file is valid."]
    if not submission.findings and grade.repaired < grade.faults:
        lines.append(f"But {grade.faults - grade.repaired} of its faulty parts no longer say what was meant.")
    if grade.damage and puzzle.difficulty == "expert":
        # Naming the needless changes would reveal which of the agent's other guesses were real faults.
        lines.append("Something was lost, changed or added without need.")
    elif grade.damage:
        more = f" and {len(grade.damage) - 3} more" if len(grade.damage) > 3 else ""
        lines.append(f"Lost, changed or added without need: {', '.join(grade.damage[:3])}{more}.")
    return "\n".join(lines).encode(errors="replace").decode()
