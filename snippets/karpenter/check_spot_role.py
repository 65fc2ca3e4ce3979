from kubeguides.karpenter import check, discover

for finding in check(discover("demo"), "spot-role"):
    print(f"{finding.status}: {finding.subject}: {finding.message}")
