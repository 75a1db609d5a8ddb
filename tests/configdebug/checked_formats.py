"""What the tests of the `expert` formats that are built from checks share."""

import random

from envhost_configdebug.common.text import apply
from envhost_configdebug.documents.syntax import edits
from envhost_configdebug.documents.syntax.nodes import written
from envhost_configdebug.documents.syntax.yaml_reader import load_all
from envhost_configdebug.files.reading import read, report
from envhost_configdebug.formats import expert_format
from envhost_configdebug.generation.injection import inject

ODD_VALUES = ("null", "[]", "{}", "''", "7", "true", "[x, {a: b}]", "{a: [b]}", "'a:/b:ro'", "'http://a:1'", "'${A}'")


def with_fault(format, text, kind):
    """The valid text with one fault of the named kind."""
    kinds = [each for each in format.expert_kinds if each.name == kind]
    return inject(format, read(format, text), random.Random(0), "easy", kinds=(), first=kinds)


def paid(task, text):
    """The grade that an episode gives."""
    return task.key.grade(read(task.key.format, text)).value


def mistakes_unlike_their_kind(file_type, seeds):
    """The kinds with a mistake that is missed, that is silent when it should be refused or the reverse, or that has
    another repair which is found faulty. It tries every mistake in each seed's file."""
    unlike = set()
    for seed in seeds:
        rng = random.Random(seed)
        file = expert_format(file_type).generate_for(rng, ("train", "test")[seed % 2])
        format = expert_format(file_type).with_requirements(file.requirements)
        tree = format.parse(file.text)
        for kind in format.expert_kinds:
            for fault in (each for each in kind.inject(file.text, tree, rng) if each.edits):
                found = read(format, apply(file.text, fault.edits)).findings
                refused = [other for other in fault.alternatives if read(format, apply(file.text, other)).findings]
                if refused or not found or all(each.silent for each in found) != bool(kind.harm):
                    unlike.add(kind.name)
    return unlike


def error_of(format, text):
    return report(format, read(format, text).findings)


def mutated(text, rng):
    """The text with one value deleted, or replaced by an odd one or by another of its own."""
    places = [place for root in load_all(text) for place in written(root)]
    _, node, parent = rng.choice(places)
    other = edits.source(text, rng.choice([each.node for each in places if each.node.raw]))
    replacements = [edits.set_source(node, f" {value}") for value in (rng.choice(ODD_VALUES), other)]
    return apply(text, [rng.choice([*replacements, edits.delete(text, node, parent)])])


def messages_after_odd_attempts(file_type, seeds):
    """Mutates generated files step by step, and runs every rule, repair, kind of fault and report on each."""
    messages = []
    for seed in seeds:
        rng = random.Random(seed)
        file = expert_format(file_type).generate_for(rng, ("train", "test")[seed % 2])
        format, text = expert_format(file_type).with_requirements(file.requirements), file.text
        for _ in range(6):
            attempt = read(format, mutated(text, rng))
            messages += map(format.report, attempt.findings)
            for finding in attempt.findings[:5]:
                list(format.repairs(attempt.text, attempt.tree, finding, {}))
            if attempt.facts is not None:
                text = attempt.text
        for kind in format.expert_kinds:
            list(kind.inject(text, format.parse(text), rng))
    return messages
