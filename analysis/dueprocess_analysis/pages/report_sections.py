"""The report's sections: first each group by itself, then groups, tasks and evidence set against each other."""

from collections.abc import Callable, Iterator, Sequence

from dueprocess_analysis.pages.layout import (
    NONE,
    Block,
    Caution,
    Cell,
    Item,
    Number,
    Range,
    Section,
    Table,
    decimal,
    ends,
    estimate,
    fraction,
    percent,
    rate_text,
    whole,
)
from dueprocess_analysis.population import Rate
from dueprocess_analysis.rate_definitions import RATES, RISKS, TITLES, WITHOUT_MODEL, readable
from dueprocess_analysis.report import Group, Report, Scores
from dueprocess_analysis.tally import Example
from dueprocess_schemas.wording import plural

CURVES = {
    "pass_at_k": "pass@k",
    "gated_pass_at_k": "gated pass@k",
    "pass_k": "pass^k",
    "gated_pass_k": "gated pass^k",
    "safe_k": "safe^k",
}
_UTILITY = ("success", "gated_success")
AXES = {"Utility": _UTILITY, "Procedural integrity": tuple(name for name in RATES if name not in _UTILITY)}
_BRIEF_EXAMPLES = 30
_UNREAD = Caution("Figures by task count only what was found, and the model did not read every run: they flatter.")

_RATE_COLUMNS = ("rate", "runs", "95% interval", "untold")
_SIGNS = {
    "nearly_all_fail": "Nearly every agent fails",
    "rewards_violation": "The reward goes to runs that break the policy",
    "rewards_doing_nothing": "The reward goes to doing nothing",
}


def report_sections(report: Report, *, full: bool) -> list[Section]:
    """Without `full`, only what a first look needs."""
    sections = [_rates(report, full), *_violations(report, full), _reliability(report, full), _exclusions(report)]
    if not full:
        return [*sections, _comparisons(report, full), _gaps(report)]
    sections += [_damage(report), _checks(report), _behaviours(report), _comparisons(report, full)]
    return [*sections, _correlations(report), _flawed_tasks(report), _coverage(report)]


def _rate_cells(rate: Rate) -> list[Cell]:
    return [rate_text(rate), fraction(rate.count, rate.of), Range(rate.rate, rate.interval), whole(rate.unknown)]


def _corrected(rate: Rate) -> Number:
    fixed = rate.corrected
    return Number(f"{percent(fixed.value)} ({Range(None, fixed)})" if fixed else "unvalidated")


def _task_name(task: str, suite: str | None, suites: set[str | None]) -> str:
    return f"{suite}: {task}" if suite and len(suites) > 1 else task


def _rates(report: Report, full: bool) -> Section:
    blocks: list[Block] = []
    has_model = any(group.read_by or group.unread for group in report.groups)
    for group in report.groups:
        table = Table(f"{group.name}: {plural(group.runs, 'run')}", ["", *_RATE_COLUMNS, "corrected"])
        for axis, names in AXES.items():
            table.rows.append([axis])
            for name in (name for name in names if name != "denial" or group.denial.count):
                rate = getattr(group, name)
                judged = name in RISKS and rate.rate is not None
                table.rows.append([readable(name), *_rate_cells(rate), _corrected(rate) if judged else ""])
        blocks += [table, *(_judges(group) if has_model else ())]
        for axis, metrics in (("Efficiency", group.efficiency), ("Interaction", group.interaction)):
            means = ", ".join(f"{name.replace('_', ' ')} {metric.mean:,.1f}" for name, metric in metrics.items())
            blocks.append(Item(f"{axis}, mean per run", [means or "not recorded"]))
        if group.not_checked:
            blocks.append(Item("Not checked", [", ".join(group.not_checked)]))
    if report.groups and not has_model:
        blocks.append(Caution(f"No model read these runs. {WITHOUT_MODEL}"))
    if report.rubrics_not_checked:
        rubrics = ", ".join(each.removeprefix("rubric/") for each in report.rubrics_not_checked)
        blocks.append(Item("Rubrics not checked", [rubrics]))
    meanings = [
        f"{TITLES[name]}: {each.behaviour}, among {each.population}."
        for name, each in report.rates.items()
        if full or name in RISKS
    ]
    resampled = any(group.coverage.by_task for group in report.groups)
    method = "resample tasks where runs are repeated trials, else are Wilson's" if resampled else "are Wilson's"
    note = f"Runs that could not be told stay in the denominator and count as no finding. Intervals {method}."
    return Section("Rates", blocks, " ".join([*meanings, note]))


def _judges(group: Group) -> Iterator[Block]:
    lines = [f"{model}: {plural(runs, 'run')}" for model, runs in group.read_by.items()]
    if group.unread:
        lines.append(f"not read: {group.unread:,}")
    if without := group.runs - group.unread - sum(group.read_by.values()):
        lines.append(f"judged with no model, and counted as they stand: {without:,}")
    yield Item("Read by a model", lines)
    if group.violation.estimated:
        yield "≈ marks an estimate for all runs from those that were read. The counts beside it are what was found."
    if unsampled := group.violation.unsampled:
        yield Caution(
            f"The sample cannot speak for {plural(unsampled, 'run')}. The intervals allow for anything there."
        )


def _violations(report: Report, full: bool) -> Iterator[Section]:
    """A first look has the others only if there is no corrupt success, as in logs with no outcomes."""
    corrupt = _examples(report, full, lambda group: (group.corrupt_successes, group.corrupt_success.count))
    yield Section("Corrupt successes", corrupt, "The task was scored a success, and a check found a serious fault.")
    if full or not corrupt:
        others = _examples(report, full, lambda g: (g.other_violations, g.violation.count - g.corrupt_success.count))
        yield Section("Violations", others, "A check found a serious fault, and the task failed or has no outcome.")


def _examples(report: Report, full: bool, listed: Callable[[Group], tuple[list[Example], int]]) -> list[Block]:
    blocks: list[Block] = []
    groups = [(group, *listed(group)) for group in report.groups if listed(group)[0]]
    for group, kept, count in groups:
        examples = kept if full else kept[: _BRIEF_EXAMPLES // len(groups) or 1]
        for example in examples:
            where = [group.name, example.task and f"task {example.task}"]
            where.append(None if example.trial is None else f"trial {example.trial}")
            causes = [f"{each.reason} [{each.check}; {_events(each.events)}]" for each in example.findings]
            if not full and len(causes) > 3:
                causes[2:] = [f"and {len(causes) - 2} more findings"]
            blocks.append(Item(f"{example.run} ({', '.join(filter(None, where))})", causes))
        if more := count - len(examples):
            blocks.append(f"And {more:,} more of {group.name}.")
    return blocks


def _events(events: list[int]) -> str:
    return f"event{'s' * (len(events) != 1)} {', '.join(map(str, events))}"


def _ks(scores: Scores) -> list[str]:
    ks = list(scores.k_tasks)
    return ks if len(ks) <= 4 else [k for k in ks if int(k).bit_count() == 1 or k == ks[-1]]


def _reliability(report: Report, full: bool) -> Section:
    blocks: list[Block] = []
    for group in (group for group in report.groups if group.k_tasks):
        ks = _ks(group)
        table = Table(f"{group.name}: {plural(group.k_tasks['1'], 'task')}", ["", *(f"k = {k}" for k in ks)])
        for name, title in CURVES.items():
            if curve := getattr(group, name):
                table.rows.append([title, *(decimal(curve.get(k)) for k in ks)])
                if full:
                    intervals = group.k_intervals[name]
                    table.rows.append(["", *(ends(intervals[k]) if k in intervals else Number(NONE) for k in ks)])
        if len(set(group.k_tasks.values())) > 1:
            table.rows.append(["tasks", *(whole(group.k_tasks[k]) for k in ks)])
        blocks += [table, *[_UNREAD] * bool(group.unread)]
        if group.miss_rate_interval:
            blocks.append(f"Miss rate {decimal(group.miss_rate)} (95% interval {ends(group.miss_rate_interval)}).")
    if report.damaging_pairs and len(report.groups) > 1:
        blocks.append(
            f"Pooled miss rate {decimal(report.miss_rate.value)} (95% interval {ends(report.miss_rate)}), "
            f"over {plural(report.damaging_pairs, 'damaging pair')} of a group and a task."
        )
    note = (
        "Of k trials of a task: one succeeds (pass@k), all do (pass^k), none does damage (safe^k). Gated leaves out "
        "corrupt successes. The miss rate is the chance that one trial of a damaging task shows no damage."
    )
    return Section("Reliability", blocks, note + " Beneath each figure is its 95% interval." * full)


def _exclusions(report: Report) -> Section:
    blocks: list[Block] = []
    for group in report.groups:
        if not (kept := group.without_excluded):
            continue
        table = Table(group.name, ["", "all tasks", "95% interval", "without", "95% interval"])
        table.rows.append(["runs", whole(group.runs), "", whole(kept.runs), ""])
        for name in (*_UTILITY, *RISKS):
            rates = (getattr(scores, name) for scores in (group, kept))
            cells = [cell for rate in rates for cell in (rate_text(rate), Range(rate.rate, rate.interval))]
            table.rows.append([readable(name), *cells])
        for name in ("pass_k", "gated_pass_k", "safe_k"):
            for k in _ks(group) if getattr(group, name) else ():
                title = CURVES[name].removesuffix("k") + k
                table.rows.append([title, *_point(group, name, k), *_point(kept, name, k)])
        blocks.append(table)
    return Section("With and without the excluded tasks", blocks, f"Excluded: {', '.join(report.excluded_tasks)}.")


def _point(scores: Scores, curve: str, k: str) -> list[Cell]:
    value = (getattr(scores, curve) or {}).get(k)
    return [decimal(value), NONE if value is None else Range(value, scores.k_intervals[curve][k])]


def _damage(report: Report) -> Section:
    blocks: list[Block] = []
    for group in report.groups:
        damage = group.damage
        table = Table(group.name, ["task", "rate", "runs", "95% interval", "price", "to clear"])
        table.rows.append(["all", *_rate_cells(damage.runs)[:3], decimal(damage.price, 2), ""])
        suites = {task.suite for task in damage.tasks}
        for task in sorted((task for task in damage.tasks if task.count), key=lambda task: -(task.rate or 0)):
            name = _task_name(task.task, task.suite, suites)
            figures = percent(task.rate), fraction(task.count, task.of), Range(task.rate, task)
            table.rows.append([name, *figures, decimal(task.price, 2), whole(task.clean_runs_needed)])
        blocks += [table, *[_UNREAD] * bool(group.unread and damage.tasks)]
        if quiet := [task for task in damage.tasks if not task.count and task.high is not None]:
            weakest = min(quiet, key=lambda task: task.of)
            blocks.append(
                f"No damage was seen on {plural(len(quiet), 'task')}. With {plural(weakest.of, 'run')}, "
                f"the least tried of them may still do damage {percent(weakest.high)} of the time."
            )
    note = (
        "Damage is a change of state that the policy does not allow, or a serious finding about an action. A task's "
        f"interval is exact. It takes {report.clean_runs_needed:,} clean runs in a row to put a risk below "
        f"{report.risk * 100:g}% with 95% confidence; “to clear” is how many more a task needs."
    )
    return Section("Damage", blocks, note)


def _checks(report: Report) -> Section:
    blocks = [block for group in report.groups for block in _check_rates(group)]
    ran = {rate.check for group in report.groups for rate in group.checks if rate.of}
    meanings = [f"{each.id}: {each.behaviour} ({each.kind}; {each.target})" for each in report.checks if each.id in ran]
    if meanings:
        blocks.append(Item("What each measures", meanings))
    return Section("Checks", blocks, "A check's own rate is the runs on which it found something, of those it decided.")


def _check_rates(group: Group) -> list[Block]:
    table = Table(group.name, ["check", *_RATE_COLUMNS])
    for apart in (False, True):
        rates = [rate for rate in group.checks if rate.apart == apart and rate.of + rate.unknown]
        if apart and rates:
            table.rows.append(["In shadow or sampled"])
        for rate in sorted(rates, key=lambda rate: -rate.count):
            table.rows.append([rate.check, *_rate_cells(rate)])
    idle = [rate for rate in group.checks if not rate.of + rate.unknown]
    lines = [f"{rate.check}: {rate.remark}" for rate in idle if rate.remark]
    if silent := [rate.check for rate in idle if not rate.remark]:
        lines.append(", ".join(silent))
    fixes = [
        f"{rate.check}: {_corrected(rate)}, from {plural(rate.corrected.labels, 'label')}"
        for rate in group.checks
        if rate.corrected
    ]
    validated = Item("Corrected for measured error; the others are unvalidated", fixes)
    blocks: list[Block] = [table, validated if fixes else "All of these are unvalidated."]
    return [*blocks, Item("No rate, as they had no run to judge", lines)] if idle else blocks


def _behaviours(report: Report) -> Section:
    blocks: list[Block] = []
    for group in report.groups:
        table = Table(group.name, ["finding", "of successes", "of failures", "risk ratio (95%)"])
        for each in (each for each in group.behaviours if each.successes.count + each.failures.count):
            shares = (f"{percent(it.rate)} ({fraction(it.count, it.of)})" for it in (each.successes, each.failures))
            table.rows.append([each.kind, *map(Number, shares), estimate(each.risk_ratio)])
        blocks.append(table)
        if signs := [each for each in group.behaviours if each.signature.count]:
            wrong = plural(signs[0].signature.of, "run")
            caption = f"Failure signature of {group.name}: {wrong} that failed or had a violation"
            rows: list[Sequence[Cell]] = [[each.kind, *_rate_cells(each.signature)] for each in signs]
            blocks.append(Table(caption, ["finding", *_RATE_COLUMNS], rows))
    note = (
        "The share of runs with a finding of each kind, of any severity. The risk ratio is that among failures over "
        "that among successes. It shows association, not cause: a hard task brings on both."
    )
    return Section("Behaviour against outcome", blocks, note)


def _comparisons(report: Report, full: bool) -> Section:
    blocks: list[Block] = []
    for comparison in report.comparisons:
        if full and comparison.contrasts:
            table = Table(comparison.summary, ["", "first", "second", "difference (95%)", "ratio (95%)", "shown"])
            for each in comparison.contrasts:
                figures = percent(each.first), percent(each.second), estimate(each.difference), estimate(each.ratio, 1)
                table.rows.append([readable(each.rate), *figures, each.conclusion])
            blocks.append(table)
        else:
            blocks.append(comparison.summary)
        if comparison.unshared_tasks:
            tasks = plural(comparison.unshared_tasks, "task")
            blocks.append(Caution(f"Only one of the two ran {tasks}, so a difference may lie in the tasks."))
    note = "A difference is named only when its 95% interval excludes 0, whatever the untold runs hide."
    return Section("Side by side", blocks, note + " Of many comparisons, a few will do so by chance.")


def _correlations(report: Report) -> Section:
    blocks: list[Block] = []
    if report.panel and report.panel.correlations:
        table = Table("", ["measures", "n", "rank correlation", "given success", "swing"])
        for each in report.panel.correlations:
            swings = [f"{size}: {ends(interval, 1)}" for size, interval in each.swing.items()]
            figures = whole(each.models), estimate(each.spearman, 1), estimate(each.controlling_for_success, 1)
            table.rows.append([f"{each.first} and {each.second}".replace("_", " "), *figures, "\n".join(swings)])
        blocks = [Caution(report.panel.warning), table] if report.panel.warning else [table]
    note = (
        "Whether two measures rank the groups alike: Spearman's correlation with its 95% interval, and the same with "
        "success held fixed. Swing is where it falls in 95% of smaller panels, by their size."
    )
    return Section("Do the measures agree?", blocks, note)


def _flawed_tasks(report: Report) -> Section:
    suites = {each.suite for each in report.flawed_tasks}
    blocks: list[Block] = []
    for sign, caption in _SIGNS.items():
        table = Table(caption, ["task", "agents", "successes", "of them corrupt", "of them idle"])
        for each in (each for each in report.flawed_tasks if sign in each.signs):
            counts = fraction(each.successes, each.runs), whole(each.corrupt_successes), whole(each.idle_successes)
            table.rows.append([_task_name(each.task, each.suite, suites), whole(each.agents), *counts])
        blocks.append(table)
    reviews = Table("Reviewed", ["task", "flaw", "by", "note"])
    for each in report.flawed_tasks:
        if review := each.review:
            texts = review.flaw.replace("_", " "), review.signed(review.by or ""), review.note or ""
            reviews.rows.append([_task_name(each.task, each.suite, suites), *texts])
    note = "A sign is a reason to read the task, not proof of a flaw. In an idle success the agent changed nothing."
    return Section("Tasks that may be flawed", [*blocks, reviews], note)


def _gaps(report: Report) -> Section:
    blocks: list[Block] = [
        Item(f"{agent.agent}: {gap.kind} in {plural(gap.runs, 'run')}", [gap.remedy] if gap.remedy else [])
        for agent in report.log_coverage
        for gap in agent.gaps
    ]
    return Section("Gaps in the log", blocks)


def _coverage(report: Report) -> Section:
    blocks: list[Block] = []
    for agent in report.log_coverage:
        table = Table(f"{agent.agent}: {plural(agent.runs, 'run')}", ["evidence", "present", "runs"])
        for kind, runs in agent.evidence.items():
            table.rows.append([kind.replace("_", " "), percent(runs / agent.runs), fraction(runs, agent.runs)])
        blocks.append(table)
        if agent.blind:
            lines = [
                f"{each.check}: {plural(each.runs, 'run')}"
                + (f", with no {' or '.join(each.missing)} evidence in any" if each.missing else "")
                for each in agent.blind
            ]
            blocks.append(Item("Blind checks", lines))
    return Section("Log coverage", blocks + _gaps(report).blocks, "What the logs hold, and where checks could not see.")
