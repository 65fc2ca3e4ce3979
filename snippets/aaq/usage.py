from kubeguides import aaq
from kubeguides.kube import connect, format_quantity

for balance in aaq.usage(connect(), namespace="team-a").balances:
    print(balance.quota.title)
    for key, used in balance.used.items():
        hard = balance.quota.hard[key]
        print(f"  {key}: {format_quantity(used, key)} of {format_quantity(hard, key)}")
        for charge, share in balance.users(key):
            print(f"    {charge.title} {format_quantity(share, key)}")
