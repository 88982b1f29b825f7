"""The calls that the hub and its browser make to muster, which is at $URL."""

from __future__ import annotations

import json
import os
import urllib.request
from collections.abc import Iterator
from typing import Any

URL = os.environ.get("URL", "http://127.0.0.1:8000") + "/gameserverallocation"

Json = dict[str, Any]


def post(path: str, body: Json) -> Json:
    with urllib.request.urlopen(URL + path, json.dumps(body).encode(), timeout=30) as reply:
        answer: Json = json.load(reply)
    return answer


def hubs(state: str, **more: Any) -> Json:
    return {"gameServerState": state, "matchLabels": {"agones.dev/fleet": "hub"}, **more}


def having(player: str) -> Json:
    return hubs("Allocated", lists={"players": {"containsValue": player}})


def any_hub(**more: Any) -> list[Json]:
    """A hub that has players comes before an empty one."""
    return [hubs("Allocated", **more), hubs("Ready", **more)]


def by_name(operator: str, name: str) -> list[Json]:
    return any_hub(matchExpressions=[{"key": "muster.dev/name", "operator": operator, "values": [name]}])


def seat(players: list[str], selectors: list[Json]) -> Json:
    """Seats all of them on one hub, or none."""
    return post("", {"selectors": selectors, "lists": {"players": {"addValues": players}}})


def search(selectors: list[Json]) -> Iterator[Json]:
    token = ""
    while True:
        page = post(f"/search?pageToken={token}", {"selectors": selectors})
        yield from page["servers"]
        if not (token := page["nextPageToken"]):
            return
