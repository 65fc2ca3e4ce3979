from kubeguides.karpenter import check, discover

for finding in check(discover("demo"), "queue", "rules"):
    print(f"{finding.status}: {finding.subject}: {finding.message}")
