"""Takes the orders that package party takes in Go: JSON-RPC on standard input, with names in Go's style."""

import json
import os
import re
import sys
import traceback
from dataclasses import dataclass


@dataclass
class Seat:
    rank: int
    size: int
    ip: str
    device: str
    master: str
    key: str
    backend: str


def _snake(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def serve(party: object) -> None:
    """Calls a method for each order, with the order's fields as its arguments, until the input ends."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # The peers greet on standard output.
    for line in sys.stdin:
        order = json.loads(line)
        method, fields = _snake(order["method"].partition(".")[2]), {_snake(name): value for name, value in order["params"][0].items()}
        if "master" in fields:
            fields["seat"] = Seat(**{name: fields.pop(name) for name in Seat.__annotations__})
        try:
            result = None if method == "ping" else getattr(party, method)(**fields)
            reply = {"result": {} if result is None else result}
        except Exception as error:
            traceback.print_exc()
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps({"id": order["id"], **reply}), file=replies, flush=True)
    os._exit(0)  # Some peers take long to end, and all that they started ends with the namespace.
