kubeguides aaq enable --cluster-quotas
