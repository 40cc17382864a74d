"""Traces a photo through 100 versions of the large workspace. Run `commands.py` first."""

from dataclasses import replace

from harness import linewarden, options, save

from tasks.datasets.versions import current_samples
from tasks.formats.manifest import encode_manifest
from tasks.ledger.chain import Ledger
from tasks.ledger.history import History
from tasks.operations.opening import open_workspace

arguments = options(__doc__).parse_args()
site = open_workspace(arguments.work / "commands/large")
samples, ledger, tower = current_samples(site, "tower"), Ledger(site), History.of(site)["tower"]

# A hundred retrains would take hours, so one real registration is entered again and again, each on its own manifest.
for version in range(len(tower.versions) + 1, 101):
    samples[version] = replace(samples[version], withdrawn="benchmark")
    change = tower.data[-1].record.model_copy(update={"manifest": site.store.put(encode_manifest(samples))})
    entry = ledger.append("tower", lambda _, record=change: record)
    registration = tower.version(1).record.model_copy(update={"version": version, "data_entry": entry.number})
    ledger.append("tower", lambda _, record=registration: record)
learnt = next(sample for sample in samples if sample.split == "train")
save(arguments.results, "tracing", linewarden("-C", site.root, "lineage", "--photo", learnt.sha256).cost)
