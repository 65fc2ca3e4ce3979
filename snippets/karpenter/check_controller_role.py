from kubeguides.karpenter import check, discover

for finding in check(discover("demo"), "controller-role", "permissions"):
    print(f"{finding.status}: {finding.subject}: {finding.message}")
