"""A fake kubectl that stores resources as files, and reports $FORWARDED_PORT as its tunnel."""

import json
import os
import sys
import time
from pathlib import Path


def main(verb, *arguments):
    if verb == "create":
        resource = json.load(sys.stdin)
        path = Path(f"{resource['kind'].lower()}-{resource['metadata']['name']}.json")
        if path.exists():
            sys.exit("Error from server (AlreadyExists)")
        path.write_text(json.dumps(resource))
    elif verb == "delete":
        Path(f"{arguments[0]}-{arguments[1]}.json").unlink()
    elif verb == "get":
        print(1 if Path("ready").exists() else "")
    elif verb == "port-forward":
        port = os.environ["FORWARDED_PORT"]
        print(f"Forwarding from 127.0.0.1:{port} -> 8786", flush=True)
        time.sleep(600)


if __name__ == "__main__":
    main(*sys.argv[1:])
