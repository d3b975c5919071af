"""Run the harness here, in this process: a child would leave an emulator. Takes the level."""

import platform
import sys

import conformance
import unisoftmax as us

path = us.explain(us.softmax, [1.0])
print(platform.system(), platform.machine(), sys.version, path, sep="\n")
records = [r for r in conformance.run(backends=["numpy"], level=sys.argv[1]) if r.ran]
failures = [f"{record.check}: {record.detail}" for record in records if record.failed]
print(*failures, f"{len(records) - len(failures)} passed, {len(failures)} failed", sep="\n")
sys.exit(bool(failures or not records or not path.fused))
