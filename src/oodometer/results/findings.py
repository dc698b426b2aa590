"""The outcome of a set of checks, as `check` and `verify` give it."""

from dataclasses import dataclass

from oodometer.text import View


@dataclass(frozen=True)
class Finding:
    subject: str
    check: str
    passed: bool | None
    """None where the check could not be made."""
    message: str = ""


class Findings(list[Finding]):
    @property
    def failures(self) -> list[Finding]:
        return [each for each in self if each.passed is False]

    def view(self, title: str) -> View:
        """Counts by check, then every failure, and each reason for not checking once."""
        rows = [
            [
                check,
                *(
                    str(sum(each.check == check and each.passed is outcome for each in self))
                    for outcome in (True, False, None)
                ),
            ]
            for check in dict.fromkeys(each.check for each in self)
        ]
        notes = [f"FAILED {each.subject}: {each.check}: {each.message}" for each in self.failures]
        notes += dict.fromkeys(
            f"Not checked: {each.check}: {each.message}" for each in self if each.passed is None
        )
        return View(title, ["check", "passed", "failed", "not checked"], rows, notes)
