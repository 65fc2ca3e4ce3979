"""From YAML dumps

The whole command, beside PyYAML's C loader parsing the same file and doing nothing else. The pods
are a tenth of the full set, on which that loader needs minutes and many gigabytes.
"""

import sys

from tests.benchmarks.dumps import SIZES, dump, megabytes
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Row, measure

_PARSE = "import sys, yaml; yaml.load(open(sys.argv[1]), yaml.CSafeLoader)"


def rows():
    for content, size, names in [
        ("nodes", SIZES[-1], ["cpu recommend", "topology show"]),
        ("pods", SIZES[-2], ["aaq usage"]),
    ]:
        path = dump(content, size, "yaml")
        parsed = measure(sys.executable, "-c", _PARSE, path)
        for name in names:
            run = JOBS[name].run(size, "-f", path)
            assert run.output == JOBS[name].run(size, "-f", dump(content, size), repeats=1).output
            yield Row(f"`{name}`, {megabytes(path)}", run, "PyYAML", parsed, 1 / 8)
