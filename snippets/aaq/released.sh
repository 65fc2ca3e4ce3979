kubectl wait vm/trial -n research-sandbox --for=condition=Ready --timeout=5m
