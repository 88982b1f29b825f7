#!/usr/bin/env python3
"""A dice table for four. It calls Agones' SDK over HTTP, so it runs unchanged on a cluster."""

import argparse
import json
import os
import random
import socket
import threading
import time
import urllib.request

SDK = f"http://127.0.0.1:{os.environ['AGONES_SDK_HTTP_PORT']}"


def sdk(method, path):
    request = urllib.request.Request(SDK + path, b"{}" if method == "POST" else None, method=method)
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def stay_healthy():
    while True:
        sdk("POST", "/health")
        time.sleep(2)


def answer(player, build):
    # The matchmaker's request put the player in this list.
    seats = sdk("GET", "/v1beta1/lists/players")
    if player not in seats["values"]:
        return f"{player} has no seat here"
    taken = f"{len(seats['values'])} of {seats['capacity']} seats taken"
    return f"{player} joins build {build}, {taken}, and rolls {random.randint(1, 6)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", required=True)
    parser.add_argument("--port", type=int, default=7654)
    arguments = parser.parse_args()

    table = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    table.bind((os.environ.get("MUSTER_BIND", "0.0.0.0"), arguments.port))
    threading.Thread(target=stay_healthy, daemon=True).start()
    sdk("POST", "/ready")
    while True:
        message, sender = table.recvfrom(1024)
        if message == b"END":
            table.sendto(b"the match is over", sender)
            sdk("POST", "/shutdown")
            return
        reply = answer(message.decode(errors="replace"), arguments.build)
        print(reply, flush=True)
        table.sendto(reply.encode(), sender)


if __name__ == "__main__":
    main()
