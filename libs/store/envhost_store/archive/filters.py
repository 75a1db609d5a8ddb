"""Translates a `Selection` into SQL."""

from typing import Any

from sqlalchemy import ColumnElement, Select, exists, or_, tuple_

from envhost_store.archive.entries import Selection
from envhost_store.archive.tables import EPISODES, LABELS, MISMATCHES
from envhost_store.queries import pagination
from envhost_store.queries.pagination import Order

HAS_MISMATCH = MISMATCHES.c.episode_id == EPISODES.c.episode_id


def filtered(query: Select[Any], selection: Selection) -> tuple[Select[Any], ColumnElement[str]]:
    """Add the selection's conditions to a query of episodes. Also return the id column that an index can sort by."""
    query, ids = query.where(*_conditions(selection)), EPISODES.c.episode_id
    if selection.mismatch:
        mismatches = MISMATCHES.alias()
        query, ids = query.where(mismatches.c.episode_id == EPISODES.c.episode_id), mismatches.c.episode_id
    for number, (name, value) in enumerate(selection.labels):
        label = LABELS.alias()
        has_it = (label.c.name == name, label.c.value == value, label.c.episode_id == EPISODES.c.episode_id)
        if number == 0 and not selection.group:  # The label index is sorted by id, so a rare label needs no table scan.
            query, ids = query.where(*has_it), label.c.episode_id
        else:
            query = query.where(exists().where(*has_it))
    return query, ids


def ordered(query: Select[Any], selection: Selection, order: Order, cursor: str | None) -> Select[Any]:
    """Filter and sort a query, starting after the cursor. Sorting by score omits the episodes that have no score."""
    query, ids = filtered(query, selection)
    if order == "newest":
        return (query.where(ids < cursor) if cursor else query).order_by(ids.desc())
    score = EPISODES.c.score
    if cursor:
        place, last = tuple_(score, ids), pagination.split(cursor)
        query = query.where(place > last if order == "score" else place < last)
    return query.where(score.is_not(None)).order_by(*((score, ids) if order == "score" else (score.desc(), ids.desc())))


def _conditions(selection: Selection) -> list[ColumnElement[bool]]:
    column = EPISODES.c
    equal = {name: getattr(selection, name) for name in ("owner", "env", "env_version", "task", "split", "seed")}
    equal |= {"parent_id": selection.parent, "group_id": selection.group}
    # SQLite might choose the index on the owner, who may own every episode, over the index on a run or a group.
    is_narrow = selection.labels or selection.group or selection.parent or selection.among is not None
    broad = ("owner", "env", "task") if is_narrow else ()
    conditions = [
        (unindexed(column[name]) if name in broad else column[name]) == value
        for name, value in equal.items()
        if value is not None
    ]
    if selection.statuses:  # With several statuses, using the status index would require sorting every match.
        status = column.status if len(selection.statuses) == 1 and not is_narrow else unindexed(column.status)
        conditions.append(status.in_(selection.statuses))
    if selection.min_score is not None:
        conditions.append(column.score >= selection.min_score)
    if selection.max_score is not None:
        conditions.append(column.score <= selection.max_score)
    if selection.scored is not None:
        conditions.append(column.score.is_not(None) if selection.scored else column.score.is_(None))
    if not selection.forks:
        conditions.append(column.parent_step.is_(None))
    if selection.mismatch is False:
        conditions.append(~exists().where(HAS_MISMATCH).correlate(EPISODES))
    if part := selection.id_part:
        conditions.append(or_(column.episode_id.startswith(part), column.episode_id.endswith(part)))
    if selection.among is not None:
        conditions.append(column.episode_id.in_(selection.among))
    return conditions


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """Return an expression with the column's value that the query planner cannot match to an index."""
    return column.concat("")
