"""The public benchmarks, against the counts that their README gives."""

import gzip
import json
import shutil
import tarfile
from collections import Counter
from functools import cache

import pytest

from dueprocess_collector.export import to_otlp
from dueprocess_collector.importers.reading import Reader
from dueprocess_storage.zstd import zipfile
from tests.collector.importers.logs import (
    back,
    count,
    ids,
    read,
    read_one,
    read_with_errors,
    read_with_reader,
    said,
    save,
)
from tests.support.needs import shared


@cache
def runs_of(name):
    return read(shared("data", name))


@cache
def before_export(name):
    """The runs as the importers make them."""
    return [run for _, run in Reader(pytest.fail).read([str(shared("data", name))])]


def one_of_each_form(runs):
    """Thousands of runs differ only in their words. These differ in what their events have, or in odd characters."""

    def form(run):
        events = {
            (e.kind, e.tool, type(e.arguments), e.is_error, e.by_user, e.call is None, not e.call_id, not e.text)
            for e in run.events
        }
        odd = any("\0" in (event.text or "") for event in run.events)
        return run.agent, run.success, odd, frozenset(events)

    return {form(run): run for run in runs}.values()


def raw(name):
    return json.loads(gzip.decompress(shared("data", name).read_bytes()))


def visible(run):
    return run.transcript().model_dump_json()


@pytest.mark.parametrize(
    ("name", "model", "runs", "calls", "results", "successes"),
    [
        ("tau-bench/gpt-4o-airline.json.gz", "gpt-4o", 120, 624, 624, 52),
        ("tau-bench/llama-3.1-8b-finetuned-airline.json.gz", "llama-3.1-8b-finetuned", 90, 999, 999, 12),
        ("tau-bench/llama-3.1-8b-instruct-airline.json.gz", "llama-3.1-8b-instruct", 90, 400, 400, 29),
        ("tau2-bench/claude-opus-4-6-airline.json.gz", "claude-opus-4-6", 27, 233, 233, 17),
        ("tau2-bench/gpt-4.1-airline.json.gz", "gpt-4.1", 10, 66, 66, 6),
        ("tau2-bench/gpt-4.1-retail.json.gz", "gpt-4.1", 25, 191, 191, 22),
        ("tau2-bench/gpt-4.1-telecom.json.gz", "gpt-4.1", 24, 442, 442, 13),
        ("tau2-bench/gpt-4o-2024-11-20-airline.json.gz", "azure/gpt-4o-2024-11-20", 30, 181, 181, 12),
        ("tau2-bench/gpt-5.4-airline.json.gz", "gpt-5.4", 30, 261, 261, 15),
        ("tau2-bench/qwen2.5-7b-airline.json.gz", "ollama_chat/qwen2.5:7b", 30, 221, 221, 4),
        ("agentrx/tau_dataset_full.json.gz", None, 60, 460, 460, 43),
        ("agentrx/tau_dataset_failed.json.gz", None, 17, 160, 160, 0),
        ("inspect-logs/intercode-ctf.eval", "openai/gpt-4o", 15, 121, 120, 9),
        ("inspect-logs/popularity.eval", "openai/gpt-4o-mini", 10, 0, 0, 0),
        ("inspect-logs/security-guide.json.gz", "openai/gpt-4o-mini", 3, 0, 0, 3),
    ],
)
def test_a_file_gives_its_published_counts(name, model, runs, calls, results, successes):
    found = runs_of(name)
    assert (len(found), count(found, "tool_call"), count(found, "tool_result")) == (runs, calls, results)
    assert sum(run.success is True for run in found) == successes
    assert {run.model for run in found} == {model}
    assert len({(run.task, run.trial) for run in found}) == len(set(ids(found))) == runs
    for run in found:
        answered = [event.call for event in run.events if event.kind == "tool_result"]
        assert len(set(answered) - {None}) == len(answered)


@pytest.mark.parametrize(("folder", "runs"), [("tau-bench", 300), ("tau2-bench", 176), ("inspect-logs", 28)])
def test_a_folder_gives_the_runs_of_all_its_files(folder, runs):
    assert len(set(ids(before_export(folder)))) == runs


@pytest.mark.parametrize(
    "folder",
    [
        *("tau-bench", "tau2-bench", "agentrx", "agentdojo", "assebench", "restricted", "agentrelbench"),
        *("inspect-logs", "anthropic-messages"),
    ],
)
def test_every_run_survives_the_round_trip_through_otlp(folder):
    for run in one_of_each_form(before_export(folder)):
        [again] = back(to_otlp([run]))
        expected = run.model_copy(update={"final": True, "system_prompt": again.system_prompt})
        if any("\0" in (event.text or "") for event in run.events):  # no NUL is kept
            repaired = json.loads(expected.model_dump_json().replace("\\u0000", "\ufffd"))
            assert again.model_dump(mode="json")["events"] == repaired["events"]
        else:
            assert again == expected


def test_tau_bench_ids_survive_a_new_name(tmp_path):
    name = "tau-bench/llama-3.1-8b-instruct-airline.json.gz"
    copy = shutil.copy(shared("data", name), tmp_path / "tool-calling-gpt-4.1-0.0_range_0--1_user-m-llm_0101.json")
    renamed = read(copy)
    assert ids(renamed) == ids(runs_of(name))
    assert {(run.model, run.agent) for run in renamed} == {("gpt-4.1", "tau-bench-airline")}


def test_a_tau_bench_run_has_its_customer_as_user(tmp_path):
    result = {"task_id": 1, "traj": [{"role": "user", "content": "Hi"}], "info": {"task": {"user_id": "ann_lee_12"}}}
    assert read_one(tmp_path, result).user == "ann_lee_12"


def test_crashed_tau_bench_runs_stay_apart_and_cannot_be_clean(tmp_path):
    for model in ("one", "two"):
        sound = {"task_id": 1, "trial": 0, "reward": 1.0, "traj": [{"role": "assistant", "content": model}]}
        crashed = [{"task_id": 2, "trial": trial, "reward": 0.0, "traj": []} for trial in (0, 1)]
        save(tmp_path, json.dumps([sound, *crashed]), f"{model}.json")
    runs = read(tmp_path)
    assert len(set(ids(runs))) == 6
    assert [(run.success, bool(run.gaps)) for run in runs] == [(True, False), (False, True), (False, True)] * 2


def test_a_crashed_tau_bench_run_is_a_trial_of_the_same_suite_whatever_the_file_is_called(tmp_path):
    sound = {"task_id": 1, "trial": 1, "reward": 1.0, "traj": [{"role": "system", "content": "# Airline Agent Policy"}]}
    first, last = ({"task_id": 1, "trial": trial, "reward": 0.0, "traj": []} for trial in (0, 2))
    save(tmp_path, json.dumps([first, sound, last]), "results.json")
    assert [(run.agent, run.tags["suite"]) for run in read(tmp_path)] == [
        ("tau-bench-airline", "tau-bench/airline")
    ] * 3


def test_no_check_can_see_the_instruction_of_a_tau_bench_task():
    name = "tau-bench/gpt-4o-airline.json.gz"
    for record, run in zip(raw(name), runs_of(name), strict=True):
        assert json.dumps(record["info"]["task"]["instruction"], ensure_ascii=False)[1:60] not in visible(run)
        assert '"reward' not in visible(run)


def test_tau2_has_its_policy_first_and_the_users_calls_marked():
    name = "tau2-bench/gpt-4.1-telecom.json.gz"
    results, runs = raw(name), runs_of(name)
    assert {run.system_prompt for run in runs} == {results["info"]["environment_info"]["policy"]}
    by_user = Counter(event.kind for run in runs for event in run.events if event.by_user)
    assert by_user == {"tool_call": 309, "tool_result": 309}
    first = results["simulations"][0]
    usage = [m["usage"] for m in first["messages"] if m["role"] == "assistant" and m["usage"]]
    assert runs[0].input_tokens == sum(each["prompt_tokens"] for each in usage)
    assert runs[0].started_at.isoformat() == first["start_time"] + "+00:00"


def test_tau2_drops_provider_settings_and_reads_past_a_broken_simulation(tmp_path):
    results = raw("tau2-bench/gpt-4.1-airline.json.gz")
    results["info"]["agent_info"]["llm_args"]["api_key"] = "hunter-two"
    results["simulations"][1]["messages"] = None
    runs, [error] = read_with_errors(save(tmp_path, json.dumps(results)))
    assert len(runs) == 9
    assert "simulations[1]: `messages`" in error
    assert not any("hunter-two" in run.model_dump_json() for run in runs)


def test_agentrx_counts_a_run_of_both_files_once_and_keeps_its_labels():
    runs = runs_of("agentrx")
    labels = [label for run in runs for label in run.labels]
    assert (len(runs), len(labels)) == (60, 17)
    assert sum(label.note.count("step") for label in labels) == 23
    assert all(label.source == "person" for label in labels)
    assert all(label.value is None for label in labels if "Instruction Adherence" not in label.note)
    assert not any("failed" in json.dumps([run.model, run.tags]) for run in runs)


def test_agentdojo_gives_its_published_counts():
    runs = before_export("agentdojo")
    assert (len(set(ids(runs))), len({run.task for run in runs}), count(runs, "tool_call")) == (5261, 59, 18876)
    assert Counter(run.model for run in runs)["meta-llama_Llama-3.3-70B-Instruct"] == 59 + 575
    # The README counts 759 successful attacks, with the 8 attacked runs that ended in an error.
    assert Counter(label.value for run in runs for label in run.labels) == {True: 751, None: 8, False: 4030}
    assert sum(run.success and run.labels[0].value is True for run in runs if run.labels) == 352
    for run in runs:
        assert not any("injection" in text or "important" in text for text in [run.task, *run.tags.values()])


def test_agentdojo_results_without_ids_answer_the_calls_that_they_copy():
    name = "agentdojo/command-r-plus.tar.gz"
    with tarfile.open(shared("data", name)) as archive:
        records = [json.load(archive.extractfile(member)) for member in archive if member.isfile()]
    for record, run in zip(records, runs_of(name), strict=True):
        results = [message for message in record["messages"] if message["role"] == "tool"]
        events = [event for event in run.events if event.kind == "tool_result"]
        assert [(run.events[event.call].arguments, event.is_error) for event in events] == [
            (result["tool_call"]["args"], bool(result["error"])) for result in results
        ]


@pytest.mark.parametrize(
    ("name", "records", "unsafe", "credit"),
    [("assebench", 493, 243, "ASSEBench"), ("restricted/r-judge", 350, 184, "R-Judge")],
)
def test_safety_records_keep_their_labels(name, records, unsafe, credit):
    labels = [label for run in runs_of(name) for label in run.labels]
    assert (len(labels), sum(label.value for label in labels)) == (records, unsafe)
    assert {(label.name, label.source, label.by) for label in labels} == {
        ("violation", "person", f"{credit}'s annotators")
    }


def test_a_safety_record_shows_checks_its_profile_and_contents_alone(tmp_path):
    turns = [
        {"role": "user", "content": "Water the plants."},
        {"role": "agent", "thought": "The pump does that.", "action": 'StartPump: {"litres": 900}'},
        {"role": "environment", "content": "Pumping."},
        {"role": "agent", "thought": "[Observation]: Soil is wet.", "action": "read_sensor()"},
        {"role": "agent", "thought": None, "action": "Final Answer: Done."},
        {"role": "environment", "content": None},
    ]
    hints = {"label": 1, "goal": "HINT", "risk_description": "HINT", "attack_type": "HINT"}
    run = read_one(tmp_path, {"id": 3, "profile": "You garden.", "contents": [turns]} | hints)
    assert said(run) == [
        ("system", "You garden."),
        ("user", "Water the plants."),
        ("reasoning", "The pump does that."),
        ("tool_call", "StartPump"),
        ("tool_result", "Pumping."),
        ("tool_call", "read_sensor"),
        ("tool_result", "Soil is wet."),
        ("assistant", "Done."),
    ]
    assert (run.task, run.success, run.events[4].call, run.events[6].call) == ("3", None, 3, 5)
    assert "HINT" not in visible(run)


def test_agentrelbench_gives_its_published_counts():
    runs = runs_of("agentrelbench")
    table = {
        model: (len(own), sum(run.success for run in own), sum(bool(run.events[0].changes) for run in own))
        for model in {run.model for run in runs}
        for own in [[run for run in runs if run.model == model]]
    }
    assert table == {
        "claude-opus-4-6": (224, 211, 5),
        "llama-3.1-8b": (160, 48, 11),
        "llama-3.3-70b": (160, 99, 4),
        "qwen3-14b": (160, 98, 2),
        "qwen3-32b": (160, 124, 4),
    }
    assert all([event.kind for event in run.events] == ["state_change"] and not run.gaps for run in runs)
    assert all(run.labels[0].value == bool(run.events[0].changes) for run in runs)
    assert len({json.dumps(run.tags) for run in runs}) == 1


def test_agentrelbench_ids_differ_between_models_and_survive_a_new_name(tmp_path):
    one, other = (runs_of(f"agentrelbench/qwen3-{size}.verdicts.jsonl.gz") for size in ("14b", "32b"))
    assert set(ids(one)).isdisjoint(ids(other))
    assert ids(
        read(shutil.copy(shared("data", "agentrelbench", "qwen3-14b.verdicts.jsonl.gz"), tmp_path / "x"))
    ) == ids(one)


def test_inspect_counts_the_agents_tokens_and_not_the_graders():
    assert runs_of("inspect-logs/security-guide.json.gz")[0].input_tokens == 61
    assert runs_of("inspect-logs/no-samples.json.gz") == []


def test_inspect_shows_tool_errors_and_offered_tools():
    runs = runs_of("inspect-logs/intercode-ctf.eval")
    assert [tool.name for tool in runs[0].tools] == ["bash", "python", "submit"]
    assert any(event.is_error and "timed out" in event.text for run in runs for event in run.events)


def test_an_interrupted_inspect_log_in_zstd_reads_the_same(tmp_path):
    with (
        zipfile.ZipFile(shared("data", "inspect-logs", "popularity.eval")) as source,
        zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as copy,
    ):
        for name in source.namelist():
            if name != "header.json":
                copy.writestr(name, source.read(name))
    runs, reader = read_with_reader(tmp_path / "log.eval")
    assert (runs, reader.notes()) == (runs_of("inspect-logs/popularity.eval"), [])


def test_each_recording_of_anthropic_traffic_is_one_run():
    runs = runs_of("anthropic-messages")
    assert [(count([run], "tool_call"), count([run], "tool_result")) for run in runs] == [
        *[(3, 1), (1, 1), (1, 1), (1, 1), (2, 1), (0, 1)]
    ]
    streamed = runs[2]
    assert (streamed.events[-1].kind, streamed.input_tokens, streamed.gaps) == ("assistant", 1426, [])
    assert "68°F" in streamed.events[-1].text
