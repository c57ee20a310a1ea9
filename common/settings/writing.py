"""Writes settings as YAML that reads back as they were."""

import io
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from rlathlon.common.settings.documents import plain_scalar


class _Representer(SafeRepresenter):
    def represent_text(self, text: str) -> Any:
        """In quotes, if our reader would not take it for text."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if plain_scalar(text) == text else "'")

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Representer.add_representer(str, _Representer.represent_text)


def as_yaml(data: Any) -> str:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    yaml.Representer = _Representer
    yaml.dump(data, text)
    return text.getvalue()
