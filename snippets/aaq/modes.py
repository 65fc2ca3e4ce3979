from kubeguides import aaq

domain = {
    "cpu": {"sockets": 8},
    "memory": {"guest": "32Gi"},
    "devices": {"gpus": [{"name": "gpu", "deviceName": "nvidia.com/A100"}]},
}

print(f"{'MODE':27}{'CPU':>6}{'MEMORY':>10}{'GPUS':>6}")
for mode in aaq.Mode:
    usage = aaq.vm_usage({"spec": {"domain": domain}}, mode)  # amounts are in thousandths
    suffix = "/vmi" if mode is aaq.Mode.DEDICATED else ""
    cpu = usage[f"requests.cpu{suffix}"] / 1000
    memory = usage[f"requests.memory{suffix}"] / 1000 / 2**30
    gpus = usage.get("requests.nvidia.com/A100", 0) // 1000
    print(f"{mode:27}{cpu:6g}{memory:8.2f}Gi{gpus:6}")
