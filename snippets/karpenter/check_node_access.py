from kubeguides.karpenter import check, discover

for finding in check(discover("demo"), "node-access"):
    print(f"{finding.status}: {finding.subject}: {finding.message}")
