"""The ways to the servers of `--connect`. The supervisor makes them, and the process outside serves them."""

from __future__ import annotations

import socket

from . import relay, seccomp, unix_sockets

PORT, CONNECTS = b"p", b"c"


def open_ports(outside: socket.socket, ports: list[int]) -> None:
    """In the supervisor, once it has a network of its own. The programs keep none of the descriptors."""
    for port in ports:
        for listener in relay.listen_on(port):
            with listener:
                socket.send_fds(outside, [PORT], [listener.fileno()])


def hand_over_connects(outside: socket.socket) -> None:
    """In the supervisor: have each `connect` of its children made by the process outside."""
    with open(seccomp.Filter(seccomp.hand_over_rules()).apply_with_listener(), "rb", 0) as notices:
        socket.send_fds(outside, [CONNECTS], [notices.fileno()])


def serve(inside: socket.socket, sockets: list[str]) -> None:
    """Outside: start serving each way that the supervisor sends, until it hangs up."""
    while True:
        kind, descriptors, _, _ = socket.recv_fds(inside, 1, 1)
        if kind == PORT:
            relay.in_thread(relay.serve, socket.socket(fileno=descriptors[0]))
        elif kind == CONNECTS:
            unix_sockets.serve(descriptors[0], sockets)
        else:
            return
