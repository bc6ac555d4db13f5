"""What can be told of the image and the workflows with no container engine."""

import json
import re
import subprocess
import tomllib

from tests.support import needs

PROJECT = tomllib.loads((needs.ROOT / "pyproject.toml").read_text())


def test_the_build_context_holds_what_the_wheel_needs_and_nothing_else():
    patterns = [line for line in (needs.ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    packages = {path.partition("/")[0] for path in PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]}
    assert patterns[0] == "*"
    let_in = {line[1:] for line in patterns if line.startswith("!")}
    assert let_in == packages | {"pyproject.toml", "constraints.txt", PROJECT["project"]["readme"]}


def test_the_image_runs_our_command_as_the_user_that_the_chart_expects():
    last = dict(re.findall(r"^([A-Z]+) (.*)", (needs.ROOT / "deploy" / "Dockerfile").read_text(), re.MULTILINE))
    assert json.loads(last["ENTRYPOINT"]) == list(PROJECT["project"]["scripts"])
    user = int(last["USER"].partition(":")[0])
    assert user != 0
    assert f"runAsUser: {user}\n" in (needs.ROOT / "helm" / "dueprocess" / "values.yaml").read_text()


def test_the_workflows_pass_actionlint_and_run_things_that_exist():
    workflows = sorted((needs.ROOT / ".github" / "workflows").glob("*.yml"))
    done = subprocess.run([needs.program("actionlint"), *workflows], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    modules = [name for file in workflows for name in re.findall(r"python -m (tests\S+)", file.read_text())]
    assert len(modules) == 2
    assert all((needs.ROOT / f"{name.replace('.', '/')}.py").exists() for name in modules)
