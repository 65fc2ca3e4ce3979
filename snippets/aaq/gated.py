from kubeguides.kube import Kind, Pod, connect
from kubeguides.waiting import wait_for

cluster = connect()
EVENT = Kind("", "v1", "Event", "events")


def quota_events() -> dict[str, str]:
    return {
        event["involvedObject"]["name"]: event["message"]
        for event in cluster.raw(EVENT, namespace="team-a")
        if event.get("message", "").startswith("exceeded quota")
    }


events = wait_for("an event from AAQ", quota_events)
for pod in cluster.list(Pod, namespace="team-a"):
    print(pod.name, pod.status.phase, *(gate.name for gate in pod.spec.scheduling_gates))
    if pod.name in events:
        print("  " + events[pod.name].replace(", ", ",\n    "))
