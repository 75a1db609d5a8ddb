"""The rules of the `on` section: filters, schedules and declared inputs."""

from collections.abc import Iterator

from envhost_configdebug.common import cron
from envhost_configdebug.documents.syntax.nodes import Node
from envhost_configdebug.formats.actions.syntax import patterns
from envhost_configdebug.formats.actions.syntax.shapes import FILTERS
from envhost_configdebug.formats.actions.syntax.workflow import Problem, is_dynamic, listed
from envhost_configdebug.formats.actions.validation.structure import duplicates, missing, quoted

_SHORTEST_GAP_MINUTES = 5
_MAX_DISPATCH_INPUTS = 25


def problems(on: Node) -> Iterator[Problem]:
    for name, event in on.fields.items():
        for key in FILTERS.get(name, ()):
            yield from _filter(name, key, event[key], event[f"{key}-ignore"])
    for entry in on["schedule"].items:
        yield from _schedule(entry["cron"], entry["timezone"])
    inputs = on["workflow_dispatch"]["inputs"]
    if len(inputs.fields) > _MAX_DISPATCH_INPUTS:
        message = f'maximum number of inputs for "workflow_dispatch" event is {_MAX_DISPATCH_INPUTS}'
        yield Problem(inputs, message, "events", "forbidden")
    for declared in inputs.fields.values():
        yield from _default(declared)
        yield from _choice(declared)
    for declared in on["workflow_call"]["inputs"].fields.values():
        yield from _default(declared)
        if declared["required"].value is True and declared["default"].value is not None:
            message = f"input {quoted(declared.head)} is required, so its default value will never be used"
            yield Problem(declared["default"], message, "events", "forbidden", clashes_with=declared["required"])


def _filter(event: str, key: str, wanted: Node, ignored: Node) -> Iterator[Problem]:
    if wanted and ignored:
        message = f'both "{key}" and "{key}-ignore" filters cannot be used for the same event "{event}"'
        message += ". note: use '!' to negate patterns"
        yield Problem(ignored, message, "events", "forbidden", clashes_with=wanted)
    for pattern in (*listed(wanted), *listed(ignored)):
        if why := patterns.problem(pattern.raw, is_ref=key != "paths"):
            yield Problem(pattern, f"invalid glob pattern {quoted(pattern)}. {why}", "glob")


def _schedule(line: Node, zone: Node) -> Iterator[Problem]:
    if zone.raw and not cron.is_time_zone(zone.raw):
        yield Problem(zone, f"invalid timezone {quoted(zone)}. it must be a valid IANA timezone name", "events")
    if not line.raw:
        return
    try:
        schedule = cron.parse(line.raw)
    except cron.CronError as error:
        yield Problem(line, f"invalid CRON format {quoted(line)} in schedule event: {error}"[:300], "events")
        return
    if not schedule.ever_runs():
        yield Problem(line, f"the schedule {quoted(line)} names a day that does not exist", "events")
    elif schedule.shortest_gap_minutes() < _SHORTEST_GAP_MINUTES:
        message = "scheduled job runs too frequently. the shortest interval is once every 5 minutes"
        yield Problem(line, message, "events")


def _default(declared: Node) -> Iterator[Problem]:
    default, kind = declared["default"], declared["type"].raw
    if not default.is_scalar or is_dynamic(default) or (default.value is None and kind == "number"):
        return
    if (kind == "boolean" and default.raw.lower() not in ("true", "false")) or (
        kind == "number" and not _is_number(default.raw)
    ):
        message = f'type of {quoted(declared.head)} input is "{kind}", but its default value is {quoted(default)}'
        yield Problem(default, message, "events")


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _choice(declared: Node) -> Iterator[Problem]:
    options, default, name = declared["options"], declared["default"], quoted(declared.head)
    if declared["type"].raw != "choice":
        if options:
            yield Problem(
                options, f'"options" can not be set to {name} input because its type is not "choice"', "events"
            )
    elif not options:
        yield missing(declared, "options", f'{name} input, whose type is "choice"')
    else:
        known = [option.raw for option in options.items]
        yield from duplicates(listed(options), f"options of {name} input", "events")
        if default and default.raw not in known:
            message = f"default value {quoted(default)} of {name} input is not included in its options"
            yield Problem(default, message, "events", "enum", known)
