"""The JSON Schema of a suite or study file. It knows keys and forms; `--dry-run` checks the rest."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from rlathlon.suites.files.validation import ANCHOR_PREFIXES


class _ForFiles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A default is held as it is read, which is not how a file writes it."""
        return self.generate_inner(schema["schema"])


def json_schema(model: type[BaseModel], title: str) -> dict[str, Any]:
    schema = model.model_json_schema(schema_generator=_ForFiles)
    schema["required"].remove("name")  # the file's own name stands in
    anchors = "|".join(prefix.replace(".", r"\.") for prefix in ANCHOR_PREFIXES)
    return {"$schema": _ForFiles.schema_dialect, **schema, "title": title, "patternProperties": {f"^({anchors})": {}}}
