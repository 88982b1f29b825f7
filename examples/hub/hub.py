#!/usr/bin/env python3
"""A hub that greets its players, and moves them together when its node drains."""

from __future__ import annotations

import argparse
import json
import os
import socket
import threading
import time
import urllib.request
from typing import Any

import muster

SDK = f"http://127.0.0.1:{os.environ['AGONES_SDK_HTTP_PORT']}"


def sdk(method: str, path: str) -> Any:
    request = urllib.request.Request(SDK + path, None if method == "GET" else b"{}", method=method)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def players() -> list[str]:
    seated: list[str] = sdk("GET", "/v1beta1/lists/players")["values"]
    return seated


def stay_healthy() -> None:
    while True:
        sdk("POST", "/health")
        time.sleep(2)


def until_draining() -> str:
    """Returns this hub's name."""
    with urllib.request.urlopen(SDK + "/watch/gameserver") as changes:
        metas = (json.loads(change)["result"]["object_meta"] for change in changes)
        return str(next(meta for meta in metas if "muster.dev/draining" in meta.get("annotations", {}))["name"])


def move_on_a_drain() -> None:
    others = muster.by_name("NotIn", until_draining())
    while leaving := players():
        try:
            hub = muster.seat(leaving, others)
        except OSError as error:
            print(f"no hub has room yet: {error}", flush=True)
            time.sleep(1)
            continue
        # A real game would send this address to its clients.
        print(f"moved {' '.join(leaving)} to {hub['address']}:{hub['ports'][0]['port']}", flush=True)
        if players() == leaving:
            break
    sdk("POST", "/shutdown")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=7654)
    door = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    door.bind((os.environ.get("MUSTER_BIND", "0.0.0.0"), parser.parse_args().port))
    for task in (stay_healthy, move_on_a_drain):
        threading.Thread(target=task, daemon=True).start()
    sdk("POST", "/ready")
    while True:
        message, sender = door.recvfrom(1024)
        player, here = message.decode(errors="replace"), players()
        greeting = f"welcome {player}; here are {' '.join(here)}" if player in here else f"{player} has no seat here"
        door.sendto(greeting.encode(), sender)


if __name__ == "__main__":
    main()
