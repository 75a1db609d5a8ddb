"""YAML at the `expert` level. The systems and most of their faults are in `documents.expert`."""

from collections.abc import Iterator, Sequence

from envhost_configdebug.common.text import Edit
from envhost_configdebug.documents.expert.faults import shared_kinds
from envhost_configdebug.documents.expert.format import ExpertDocuments
from envhost_configdebug.documents.expert.rules import Rule
from envhost_configdebug.documents.schemas.schema_format import Documents
from envhost_configdebug.formats.yaml import Yaml
from envhost_configdebug.formats.yaml.expert import faults, writing


class ExpertYaml(ExpertDocuments, Yaml):
    expert_kinds = [*shared_kinds(writing.write_value), *faults.KINDS]
    held_out_pairs = (*ExpertDocuments.held_out_pairs, ("wrong-anchor", "lost-quotes"))
    write_file = staticmethod(writing.write_file)
    write_value = staticmethod(writing.write_value)

    def rule_repairs(self, text: str, tree: Documents, rule: Rule) -> Iterator[Sequence[Edit]]:
        yield from faults.repairs(text, tree.roots[0], rule)
        yield from super().rule_repairs(text, tree, rule)


FORMAT = ExpertYaml()
