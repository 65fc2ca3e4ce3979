from kubeguides import aaq
from kubeguides.kube import connect, format_quantity

preview = aaq.preview(connect(), namespace="team-a", mode=aaq.Mode.VIRTUAL)
for balance in preview.after.balances:
    for key, effect in preview.effects(balance).items():
        print(f"{balance.quota.title}, {key}: {effect}")

for namespace, hard in preview.totals.items():
    print(f"The VMs of {namespace} would need:")
    for key, amount in sorted(hard.items()):
        print(f"  {key}: {format_quantity(amount, key)}")
