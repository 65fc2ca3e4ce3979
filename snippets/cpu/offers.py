from kubeguides.cpu import read_hosts
from kubeguides.kube import connect
from kubeguides.text import table

rows = [
    (host.name, host.vendor, host.host_model, host.cpu // 1000, host.best_model)
    for host in read_hosts(connect())
    if host.runs_vms
]
print(table(["NODE", "VENDOR", "HARDWARE", "CORES", "BEST MODEL IT CAN RUN"], rows))
