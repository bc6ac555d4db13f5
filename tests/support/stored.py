"""Putting ready-made runs in a store."""

from dueprocess_storage.judgements import Judgement, read_heads, write_judgements


def write_runs(store, project, runs, cause="spans"):
    """Store runs that were judged from no stored spans."""
    revision = store.now()
    heads = read_heads(store, project, [run.id for run in runs])
    judgements = []
    for run in runs:
        head = heads.get(run.id)
        judgements.append(Judgement(run.id, run, head.received if head else revision // 1000, head, cause))
    write_judgements(store, project, judgements, revision)
