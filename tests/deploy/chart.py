"""Rendering the Helm chart, and reading a pod as a kubelet would."""

import json
import subprocess

from ruamel.yaml import YAML

from tests.deploy.containers import Container
from tests.support import needs

CHART = needs.ROOT / "helm" / "dueprocess"


def helm(*args, values=None):
    options = [] if values is None else ["--values", "-"]
    command = [needs.program("helm"), *args, *options]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, check=False)


def render(values, chart=CHART, release="prod"):
    """The objects by kind, and then by what follows the release in their names."""
    done = helm("template", release, chart, "--namespace", "agents", values=values)
    assert done.returncode == 0, done.stderr
    objects = {}
    for each in filter(None, YAML(typ="safe").load_all(done.stdout)):
        objects.setdefault(each["kind"], {})[each["metadata"]["name"].removeprefix(f"{release}-dueprocess-")] = each
    return objects


def pods(objects):
    return {name: each["spec"]["template"] for name, each in (objects["Deployment"] | objects["Job"]).items()}


def container(pod, objects, secrets, folder):
    """The pod's container, with its variables looked up in `secrets` and its volumes written under `folder`."""
    [spec] = pod["spec"]["containers"]
    env = {}
    for source in spec.get("envFrom", []):
        env |= secrets[source["secretRef"]["name"]]
    for variable in spec["env"]:
        secret = variable.get("valueFrom", {}).get("secretKeyRef")
        env[variable["name"]] = secrets[secret["name"]][secret["key"]] if secret else variable["value"]
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    mounts = {}
    for mount in spec["volumeMounts"]:
        mounts[mount["mountPath"]] = local = folder / mount["name"]
        local.mkdir(exist_ok=True)
        for name, text in _files(volumes[mount["name"]], objects, secrets).items():
            (local / name).write_text(text)
    return Container([arg.replace("$$", "$") for arg in spec["args"]], env, mounts)


def _files(volume, objects, secrets):
    if "configMap" in volume:
        return {each["metadata"]["name"]: each["data"] for each in objects["ConfigMap"].values()}[
            volume["configMap"]["name"]
        ]
    sources = [source["secret"] for source in volume.get("projected", {}).get("sources", [])]
    return {item["path"]: secrets[source["name"]][item["key"]] for source in sources for item in source["items"]}
