"""The node labels that say where an instance is in EC2's network."""

from collections.abc import Iterable, Mapping

Path = tuple[str, ...]
"""Network nodes ("switches") from layer 1, the top, down to the one an instance attaches to."""

LAYER_PREFIX = "topology.k8s.aws/network-node-layer-"
ZONE_ID = "topology.k8s.aws/zone-id"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
HOSTNAME = "kubernetes.io/hostname"


def layer_key(layer: int) -> str:
    """The label of a layer, counted from 1 at the top."""
    return f"{LAYER_PREFIX}{layer}"


# EC2 has three or four layers. The limit only keeps nonsense from exhausting the stack.
_KEYS = [layer_key(layer) for layer in range(1, 34)]


def path_of(labels: Mapping[str, str]) -> Path | None:
    """The switches that a node's labels name: empty if none, and None if a layer is missing."""
    path: list[str] = []
    for key in _KEYS:
        if not (switch := labels.get(key)):
            return tuple(path) if labels.keys().isdisjoint(_KEYS[len(path) :]) else None
        path.append(switch)
    return None


def switches_per_layer(paths: Iterable[Path]) -> list[int]:
    """How many different switches the paths pass at layer 1, at layer 2, and so on."""
    distinct = set(paths)
    return [
        len({path[:layer] for path in distinct if len(path) >= layer})
        for layer in range(1, max(map(len, distinct), default=0) + 1)
    ]
