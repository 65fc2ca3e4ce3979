from kubeguides.karpenter import check, discover

for finding in check(discover("demo"), "subnets", "security-groups"):
    print(f"{finding.status}: {finding.subject}: {finding.message}")
