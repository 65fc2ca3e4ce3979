"""Start-up

Small jobs, beside `from kubernetes.client import CoreV1Api`, which a script on the official client
pays before it does anything. The dumps hold 50 nodes and 500 pods.
"""

import sys

from tests.benchmarks.dumps import SIZES, dump
from tests.benchmarks.jobs import JOBS
from tests.benchmarks.measure import Row, measure


def rows():
    size = SIZES[0]
    client = measure(sys.executable, "-c", "from kubernetes.client import CoreV1Api", repeats=5)
    yield Row("`--help`", measure("kubeguides", "--help", repeats=5), "the import", client, 1 / 3)
    for job in JOBS.values():
        run = job.run(size, *(f"--filename={dump(each, size)}" for each in job.reads), repeats=5)
        yield Row(f"`{job.name}`", run, "the import", client, 1 / 3)
