"""Edits to the files of a saved model."""

import hashlib
import json


def write_model_json(directory, content):
    """Write `content` to model.json in `directory`, with a valid checksum."""
    content = {key: value for key, value in content.items() if key != "checksum"}
    checksum = hashlib.sha256(json.dumps([content], sort_keys=True).encode()).hexdigest()[:32]
    (directory / "model.json").write_text(json.dumps(content | {"checksum": checksum}))
