"""The published JSON Schema of a Run. `python -m dueprocess_schemas.json_schema` writes it again."""

import json
from pathlib import Path

from dueprocess_schemas.log import Run

PATH = Path(__file__).with_name("run.schema.json")


def render() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Run.model_json_schema()}
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    PATH.write_text(render(), encoding="utf-8")
