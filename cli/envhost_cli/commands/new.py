"""`envhost new`: writes a small, working environment from the files in `envhost_cli/template`.

Each kind has a folder there. The files in `common` are written first, and the kind's own files override them.
"""

import re
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Annotated, Any

import typer

from envhost.discovery import installed
from envhost_cli.commands.up import up
from envhost_cli.errors import CommandError
from envhost_cli.options import completion_from
from envhost_cli.questions import QuestionSource, Verifier

NAME = re.compile(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*")
LONGEST_NAME = 48
TEMPLATES = files("envhost_cli") / "template"
_SAMPLE_QUESTIONS = TEMPLATES / "qa" / "questions.csv"
KINDS = sorted(folder.name for folder in TEMPLATES.iterdir() if folder.is_dir() and folder.name != "common")


def _qa_flag(name: str, text: str, default: str | bool = True, metavar: str | None = None) -> Any:
    return typer.Option(
        name, help=text, show_default=default, metavar=metavar, rich_help_panel="Questions (for --kind qa)"
    )


def new(
    name: Annotated[str, typer.Argument(help="The name of the environment and of its folder, such as tally.")],
    kind: Annotated[
        str | None,
        typer.Option(
            help=f"The kind of environment: {', '.join(KINDS)}.",
            show_default="game, or qa with --from",
            autocompletion=completion_from(lambda: KINDS),
        ),
    ] = None,
    serve: Annotated[bool, typer.Option("--up", help="Then serve the new environment with `envhost up`.")] = False,
    source: Annotated[
        str | None, _qa_flag("--from", "A file of questions and answers, or the name of a Hugging Face data set.")
    ] = None,
    no_holdout: Annotated[
        bool, _qa_flag("--no-holdout", "Put every question in every split, and hold none out for testing.")
    ] = False,
    question_column: Annotated[
        list[str] | None,
        _qa_flag("--question-column", "The column of questions. Repeat it to join columns.", "found by name", "NAME"),
    ] = None,
    answer_column: Annotated[
        str | None, _qa_flag("--answer-column", "The column of reference answers.", "found by name", "NAME")
    ] = None,
    verifier: Annotated[
        Verifier | None, _qa_flag("--verifier", "How to compare a reply with the answer.", "chosen from the answers")
    ] = None,
) -> None:
    """Create a working environment in a new folder.

    The folder ./NAME contains the code, a test, a README, an openenv.yaml and a Dockerfile.

    Examples:

        envhost new tally
        envhost new desk --kind tools --up
        envhost new quiz --from questions.csv
    """
    if not NAME.fullmatch(name) or len(name) > LONGEST_NAME:
        raise CommandError(
            f"{name!r} cannot be a name: it goes into URLs, a module and an image, so use up to {LONGEST_NAME}"
            " lower-case letters and digits, a letter first, with - or _ between words"
        )
    kind = kind or ("qa" if source else "game")
    if kind not in KINDS:
        raise CommandError(f"--kind: there is no kind {kind!r}; choose one of {', '.join(KINDS)}")
    if kind != "qa" and (source or no_holdout or question_column or answer_column or verifier):
        raise CommandError("--from, --no-holdout, --verifier and the columns are for --kind qa")
    if serve and verifier is Verifier.judge:
        raise CommandError("--up: a judge needs a model, so name one in the new envhost.toml before `envhost up`")
    if name in installed():
        raise CommandError(f"an environment called {name} is installed; choose another name")
    # Without the suffix, a name such as `random` or `action` would shadow another module or class.
    module = f"{name.replace('-', '_')}_env"
    class_name = "".join(word.capitalize() for word in module.split("_"))
    values = {"name": name, "module": module, "class_name": class_name, "data_files": "", "requirements": ""}
    folder, questions = Path(name), None
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise CommandError(f"./{name} is already there; remove it, or choose another name")
        if kind == "qa":
            source = source or str(_SAMPLE_QUESTIONS)
            questions = QuestionSource(source, not no_holdout, question_column or (), answer_column, verifier)
            values |= questions.values()
        _write(folder, kind, values)
        if questions:
            questions.write(folder)
    except OSError as error:
        raise CommandError(f"cannot write ./{name}: {error}") from error
    print(f"Wrote ./{name}. The environment is in {name}/{module}.py.", flush=True)
    if questions:
        print(questions.report(), flush=True)
    if serve:
        up(env=[str(folder)])
    elif (folder / "envhost.toml").exists():
        print(f"Next:\n\n  cd {name}\n  envhost check .\n  envhost up")
    else:
        print(f"Next:\n\n  envhost check {name}\n  envhost up")


def _write(folder: Path, kind: str, values: dict[str, str]) -> None:
    folder.mkdir(exist_ok=True)
    for template in (*(TEMPLATES / "common").iterdir(), *(TEMPLATES / kind).iterdir()):
        if template.name.endswith(".in"):
            text = Template(template.read_text("utf-8")).substitute(values)
            (folder / template.name.removesuffix(".in").replace("MODULE", values["module"])).write_text(text, "utf-8")
