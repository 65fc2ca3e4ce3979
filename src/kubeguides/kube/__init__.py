"""Kubernetes objects from a live cluster or from files, and the arithmetic on them."""

from kubeguides.kube.cluster import Cluster, connect
from kubeguides.kube.files import Files, read_files
from kubeguides.kube.objects import Kind, Meta, Namespace, Node, Object, Pod, PodSpec, Record
from kubeguides.kube.quantity import Quantity, format_quantity, milli
from kubeguides.kube.source import Source

__all__ = [
    "Cluster",
    "Files",
    "Kind",
    "Meta",
    "Namespace",
    "Node",
    "Object",
    "Pod",
    "PodSpec",
    "Quantity",
    "Record",
    "Source",
    "connect",
    "format_quantity",
    "milli",
    "read_files",
]
