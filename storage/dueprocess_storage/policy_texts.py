"""The text of every policy that made a verdict."""

from collections.abc import Mapping

from dueprocess_storage.store import Store


def save_policy_texts(store: Store, version: str, texts: Mapping[str, str]) -> None:
    store.insert_rows("policy_texts", [{"policy_version": version, "name": n, "text": t} for n, t in texts.items()])


def read_policy_texts(store: Store, version: str) -> dict[str, str]:
    sql = "SELECT name, text FROM policy_texts FINAL WHERE policy_version = {version:String} ORDER BY name"
    return {row["name"]: row["text"] for row in store.query(sql, {"version": version})}
