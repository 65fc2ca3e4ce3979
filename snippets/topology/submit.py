from kubeguides.kube import Kind, connect, read_files
from kubeguides.topology import Workload, place, read_tree

JOB = Kind("batch", "v1", "Job", "jobs")
cluster = connect()
manifest = read_files("job.yaml")

placement = place(read_tree(cluster), Workload.read(manifest))
for finding in placement.findings:
    print(f"{finding.status}: {finding.subject}: {finding.message}")
if not placement.fits:
    raise SystemExit(1)

(job,) = manifest.raw(JOB)
job["metadata"].setdefault("namespace", cluster.namespace)
job["spec"]["template"]["spec"]["affinity"] = placement.affinity
cluster.create(JOB, job)
print("Submitted. Switches at each layer:", placement.domains_per_layer)
