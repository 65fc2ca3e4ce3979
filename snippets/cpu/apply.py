from kubeguides.cpu import default_patch
from kubeguides.kube import connect

cluster = connect()
patch = default_patch(cluster)  # Raises UnsafeModel if no one name suits every node.
cluster.patch(patch.kind, patch.name, patch.body, namespace=patch.namespace)
print(f"{patch.kind.name} {patch.name}: the default CPU model is {patch.model}")
