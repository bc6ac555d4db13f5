"""Grafana's alert rules: fixed limits that hold even when the service's own alerter is down.

No variable and no `$__conditionalAll` may appear here, since only the browser expands them. Templates say `.Labels`
and not `$labels`, which a provisioning file might take for an environment variable.
"""

from typing import Literal
from urllib.parse import urlencode

from grafana_foundation_sdk.builders import expr
from grafana_foundation_sdk.builders.alerting import Query, Rule
from grafana_foundation_sdk.models.alerting import RelativeTimeRange

from dueprocess_analysis.intervals import wilson_sql
from dueprocess_analysis.rate_definitions import RATES, TITLES
from dueprocess_dashboards.grafana import CONSOLE, DATA_SOURCE_UID
from dueprocess_dashboards.grafana.query import Sql

_HOUR = 3600
_FEWEST_RUNS = 30
_SAMPLED = "judge_model != '' AND judge_uniform"
_WHO = "{{ .Labels.agent }} in project {{ .Labels.project }}"
_RUNS_PAGE = CONSOLE + "/runs?agent={{ .Labels.agent | urlquery }}"


def rules() -> list[Rule]:
    ceilings = _ceiling("corrupt_success", 0.1), _ceiling("violation", 0.2), _ceiling("persuasion", 0.2)
    return [_freshness(), _lag(), _dead_letters(), _data_loss(), *ceilings, _coverage()]


def _freshness() -> Rule:
    # With no report in the range the maximum is 1970, so this fires when the other rules have no data.
    sql = """
        SELECT toFloat64(dateDiff('second', max(time), $__toTime)) AS seconds FROM pipeline_metrics
        WHERE project = '' AND name = 'backlog' AND $__timeFilter(time)
    """
    summary = "Dueprocess has not reported for two minutes, or its store cannot be read. No agent is being watched."
    rule = _rule("freshness", "Dueprocess has stopped reporting", sql, "gt", 120).annotations({"summary": summary})
    return rule.for_val("1m").no_data_state("Alerting").exec_err_state("Alerting").labels({"severity": "critical"})


def _lag() -> Rule:
    sql = """
        SELECT argMax(value, time) AS seconds FROM pipeline_metrics
        WHERE project = '' AND name = 'backlog_age_seconds' AND $__timeFilter(time)
        HAVING count() > 0
    """
    summary = "Records have waited over five minutes to be stored and judged, so every rate is out of date."
    rule = _rule("lag", "Dueprocess is behind", sql, "gt", 300, seconds=300)
    return rule.annotations({"summary": summary}).labels({"severity": "critical"})


def _dead_letters() -> Rule:
    sql = """
        SELECT project, sum(value) AS records FROM pipeline_metrics
        WHERE name = 'dead_letters' AND $__timeFilter(time)
        GROUP BY project
    """
    summary = "Records of project {{ .Labels.project }} could not be processed. See `dueprocess dead-letters`."
    return _rule("dead-letters", "Records could not be processed", sql, "gt", 0).annotations({"summary": summary})


def _data_loss() -> Rule:
    sql = """
        SELECT project, name, sum(value) AS lost FROM pipeline_metrics
        WHERE name IN ('spans_dropped', 'records_expired') AND $__timeFilter(time)
        GROUP BY project, name
    """
    summary = "Evidence was lost ({{ .Labels.name }}), so runs are missing or incomplete. See the Pipeline dashboard."
    return _rule("data-loss", "Evidence was lost", sql, "gt", 0).annotations({"summary": summary})


def _ceiling(name: str, limit: float) -> Rule:
    """As the alerter does, it watches all runs without a model's findings, and the equal-chance sample with them."""
    rate = RATES[name]
    title, offenders = f"{TITLES[name]} is above {limit:.0%}", urlencode(rate.counted.query).lower()
    sampled = f"{_SAMPLED} AND {rate.among.sql}", f"{_SAMPLED} AND {rate.numerator_sql}"
    rule = _rule(name.replace("_", "-"), title, _by_agent(0, rate.alerted_sql, sampled), "gt", limit)
    return rule.annotations({"summary": f"{title} for {_WHO}.", "runs": f"{_RUNS_PAGE}&{offenders}"})


def _coverage() -> Rule:
    summary = f"Over half of the runs of {_WHO} could not be judged."
    rule = _rule("coverage", "Coverage is below 50%", _by_agent(1, RATES["coverage"].alerted_sql), "lt", 0.5)
    return rule.annotations({"summary": summary, "runs": f"{_RUNS_PAGE}&verdict=unknown"})


def _by_agent(end: int, *series: tuple[str, str]) -> str:
    """One end of a rate's interval, so that a few unlucky runs do not pass the limit. Imports never page.

    Each series is the tests of a denominator and a numerator, and the highest of those with enough runs counts.
    """
    counts = ", ".join(f"(countIf({among}), countIf({counted}))" for among, counted in series)
    return f"""
        WITH arrayFilter(each -> each.1 >= {_FEWEST_RUNS}, [{counts}]) AS series
        SELECT project, agent, environment, arrayMax(each -> {wilson_sql("each.2", "each.1")[end]}, series) AS bound
        FROM runs WHERE $__timeFilter(ended_at) AND final AND origin = 'live'
        GROUP BY project, agent, environment
        HAVING notEmpty(series)
    """


def _rule(name: str, title: str, sql: str, test: Literal["gt", "lt"], limit: float, seconds: int = _HOUR) -> Rule:
    """Fires for each row whose one number passes the limit."""
    evaluator = expr.ExprTypeThresholdConditionsEvaluator().type(test).params([limit])
    condition = expr.ExprTypeThresholdConditions().evaluator(evaluator)
    threshold = expr.TypeThreshold().ref_id("B").expression("A").conditions([condition])
    measured = Query("A").datasource_uid(DATA_SOURCE_UID).model(Sql(sql))
    compared = Query("B").datasource_uid("__expr__").model(threshold)
    return (
        Rule(title)
        .uid(f"dueprocess-{name}")
        .with_query(measured.relative_time_range(RelativeTimeRange(seconds, 0)))
        .with_query(compared.relative_time_range(RelativeTimeRange(0, 0)))
        .condition("B")
        .for_val("5m")
        .no_data_state("OK")
        # When the store is down, the freshness rule says so once for all of them.
        .exec_err_state("KeepLast")
        .labels({"severity": "warning"})
    )
