from kubeguides.cpu import recommend
from kubeguides.kube import connect
from kubeguides.text import table

advice = recommend(connect(), top=20)
for pool in advice.pools:
    oldest_first = sorted(pool.candidates, key=lambda model: (model.level, model.benchmark))
    rows = [(m.name, m.level, m.nodes, f"{m.cpu_share:.0%}") for m in oldest_first]
    print(table(["MODEL", "LEVEL", "NODES", "CORES"], rows))
print("default:", advice.default)
