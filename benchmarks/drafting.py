"""Has a model draft a policy from half of each SOPBench domain's runs, and judges the other half with it and no model.

python -m benchmarks.drafting ../shared/data FOLDER --model NAME [--domain bank]

It writes FOLDER/DOMAIN/requests.jsonl. Have the model answer, add its output to replies.jsonl there, and run it again,
until no request is left.
"""

import gzip
import hashlib
import json
import subprocess
import sys
from pathlib import Path

import click

from benchmarks.accuracy import heading, read, row
from dueprocess_judges.judge import Judge
from dueprocess_judges.policy.loading import compile_policies

DOMAINS = ("bank", "healthcare", "library")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--model", required=True)
@click.option("--domain", "domains", type=click.Choice(DOMAINS), multiple=True, default=DOMAINS)
def main(data: Path, folder: Path, model: str, domains: tuple[str, ...]) -> None:
    path = data / "restricted" / "sopbench.jsonl.gz"
    with gzip.open(path) as lines:
        labelled = list(zip(read(path), map(json.loads, lines), strict=True))
    rows = list(heading("Drafted rules", "Domain"))
    for domain in domains:
        sides: list[list] = [[], []]
        for run, record in labelled:
            if record["task"].startswith(f"{domain}/"):
                # Several models' runs of one case share its opening, and stay on one side.
                opening = next(event.text for event in run.events if event.kind == "user")
                sides[hashlib.sha256(opening.encode()).digest()[0] % 2].append((run, record["labels"]))
        text = _drafted([run for run, _ in sides[0]], folder / domain, model)
        if (folder / domain / "requests.jsonl").read_bytes():
            rows.append(f"| {domain} | its requests have no reply yet |")
            continue
        judge = Judge(compile_policies({"draft.yaml": text.replace("\ndraft: true\n", "\n")}))
        for side, pairs in zip(("drafted from", "held out"), sides, strict=True):
            answers = (
                (
                    judge.judge(run).verdict == "violation",
                    label["forbidden_action_done"] or label["skipped_required_check"],
                )
                for run, label in pairs
            )
            rows.append(row(domain, side, answers))
    click.echo("\n".join(rows))


def _drafted(runs: list, folder: Path, model: str) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    logs, replies, draft = folder / "logs.jsonl", folder / "replies.jsonl", folder / "draft.yaml"
    logs.write_text("".join(f"{run.model_dump_json()}\n" for run in runs), encoding="utf-8")
    draft.unlink(missing_ok=True)
    options = ["--rubric-model", model, "--rubric-requests", folder / "requests.jsonl", "--redaction-key", "benchmark"]
    options += ["--rubric-replies", replies] if replies.exists() else []
    command = [sys.executable, "-m", "dueprocess_server", "policy", "init", logs, "-o", draft, *options]
    with (folder / "report.txt").open("w") as report:
        subprocess.run(command, check=True, stdout=report)
    return draft.read_text(encoding="utf-8")


if __name__ == "__main__":
    main()
