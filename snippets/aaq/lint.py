from kubeguides import aaq
from kubeguides.findings import exit_status
from kubeguides.kube import connect

findings = aaq.lint(connect())
for finding in findings:
    print(f"{finding.status:8}{finding.subject}: {finding.message}")
raise SystemExit(exit_status(findings))
