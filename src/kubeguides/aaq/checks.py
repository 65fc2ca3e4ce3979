"""Every kind of finding that `aaq lint` reports."""

from kubeguides.findings import Check

ENABLED = Check("aaq.not-enabled", "AAQ is switched on")
SETTINGS_SEEN = Check("aaq.settings-unknown", "AAQ's own settings were seen")
SWITCH = Check("aaq.dead-switch", "The switch is in the place that this HCO version reads")
MODE_FIELD = Check("aaq.mode-field", "The mode is known, and is in the field that is read")
VERSION = Check("aaq.too-old", "This version of AAQ has the mode and the keys in use")
NAMESPACE = Check("aaq.namespace-not-selected", "AAQ selects the quota's namespaces")
KEYS = Check("aaq.key-never-charged", "The mode charges every key of the quota")
VMS = Check("aaq.vms-not-limited", "Some key limits the namespace's VMs")
SHORT_KEYS = Check("aaq.short-keys", "The quota has a key that makes the gate look at it")
SPELLING = Check("aaq.unknown-key", "Every key exists, and every value makes sense")
DEVICES = Check("aaq.gpu-keys", "The mode charges a VM's GPUs, huge pages and scratch space")
POD_FIGURES = Check("aaq.launcher-figures", "The key measures the VM, not a part of its pod")
SCOPES = Check("aaq.scopes", "The gate honours the quota's scopes")
REJECTS = Check("aaq.count-pods", "No key of pods goes to the native quota, which rejects")
NATIVE = Check("aaq.native-quota", "No native quota rejects launchers or blocks migration")
CLUSTER = Check("aaq.cluster-quota", "The cluster-wide quota is allowed, and selects as meant")
