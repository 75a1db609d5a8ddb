"""Collects the messages that the command prints: omitted items and warnings."""


class Report:
    """The names of omitted items and of items with warnings, grouped by message."""

    def __init__(self) -> None:
        self.left_out: dict[str, list[str]] = {}
        self.warnings: dict[str, list[str]] = {}

    def leave_out(self, name: str, reason: str) -> None:
        self.left_out.setdefault(reason, []).append(name)

    def warn(self, name: str, remark: str) -> None:
        self.warnings.setdefault(remark, []).append(name)

    def lines(self) -> list[str]:
        """Return the lines to print. Control characters are escaped, so that a name cannot control the terminal."""
        lines = [
            f"{title}: {', '.join(dict.fromkeys(names))}: {remark}"
            for title, groups in (("left out", self.left_out), ("warning", self.warnings))
            for remark, names in groups.items()
        ]
        return [each if each.isprintable() else ascii(each) for each in lines]
