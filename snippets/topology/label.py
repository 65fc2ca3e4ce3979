from collections import Counter

from kubeguides.kube import connect
from kubeguides.topology import Labeller

cluster = connect()
labeller = Labeller()

plan = labeller.plan(cluster)
findings = plan.apply(cluster)
for (status, message), nodes in Counter((f.status, f.message) for f in findings).most_common():
    print(f"{nodes:3} {status}: {message}")

print("Changes left for a second run:", len(labeller.plan(cluster).changes))
