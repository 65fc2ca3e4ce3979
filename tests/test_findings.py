import pytest

from kubeguides.findings import Check, exit_status

NEEDED = Check("toy.needed", "Something that must be seen")
ASIDE = Check("toy.aside", "A limit to be aware of", required=False)


@pytest.mark.parametrize(
    ("verdicts", "status"),
    [
        ([], 0),
        ([(NEEDED, "ok"), (NEEDED, "warn")], 0),
        ([(ASIDE, "unknown")], 0),
        ([(NEEDED, "ok"), (NEEDED, "unknown")], 2),
        ([(NEEDED, "unknown"), (ASIDE, "fail")], 1),
    ],
)
def test_exit_status(verdicts, status):
    assert exit_status(check.finding(verdict, "it", "is") for check, verdict in verdicts) == status
