"""JSON at the `expert` level. The systems and their faults are in `documents.expert`."""

import json
import re
from typing import Any

from envhost_configdebug.documents.expert.faults import shared_kinds
from envhost_configdebug.documents.expert.format import ExpertDocuments
from envhost_configdebug.documents.expert.plan import SystemPlan
from envhost_configdebug.formats.json import Json

_LIST_OF_SCALARS = re.compile(r"\[\n[^][{}]*\]")


class ExpertJson(ExpertDocuments, Json):
    expert_kinds = shared_kinds(json.dumps)

    def write_file(self, plan: SystemPlan) -> str:
        text = json.dumps(plan.root.data, indent=plan.pick(2, 2, 4))
        return _LIST_OF_SCALARS.sub(lambda found: json.dumps(json.loads(found[0])), text) + "\n"

    @staticmethod
    def write_value(value: Any) -> str:
        return json.dumps(value)


FORMAT = ExpertJson()
