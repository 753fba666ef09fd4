"""A loopback TCP relay in front of a mongod, which makes the network misbehave on request."""

import contextlib
import socket
import threading
import time

HOST = "127.0.0.1"


class Relay:
    """Forwards whole MongoDB wire messages (so no TLS) between its own port and `target_port`."""

    def __init__(self, target_port):
        self.delay = 0.0
        """Seconds added to every request."""
        self.dropped = 0
        """How many replies were lost on request so far."""
        self._target_port = target_port
        self._is_cut = False
        self._traps = []
        self._sockets = set()
        self._lock = threading.Lock()
        self._listener = socket.create_server((HOST, 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, url):
        """`url`, through the relay."""
        through = url.replace(f"{HOST}:{self._target_port}", f"{HOST}:{self.port}")
        assert through != url, "The URL does not name the relay's target."
        return through + ("&" if "?" in url else "?") + "directConnection=true"

    def cut(self):
        """Break every connection, and each new one until `restore`."""
        with self._lock:
            self._is_cut = True
            _close(*self._sockets)

    def restore(self):
        self._is_cut = False

    def drop_reply(self, *markers, late=0.0):
        """Lose the reply to the next request that holds all `markers` (bytes), and break that connection.

        The server still carries the request out. With `late`, the client is cut off first and the request arrives
        that many seconds afterwards.
        """
        with self._lock:
            self._traps.append((markers, late))

    def close(self):
        self.cut()
        _close(self._listener)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with contextlib.suppress(OSError), client, socket.create_connection((HOST, self._target_port)) as server:
            with self._lock:
                if self._is_cut:
                    return
                self._sockets |= {client, server}
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = threading.Event()
            replies = threading.Thread(target=self._pass_replies, args=(server, client, doomed), daemon=True)
            replies.start()
            with contextlib.suppress(OSError):
                self._pass_requests(client, server, doomed)
                replies.join()
            with self._lock:
                self._sockets -= {client, server}
                _close(client, server)

    def _pass_requests(self, client, server, doomed):
        """Return after a request whose reply is to be lost."""
        while not doomed.is_set():
            request = _read_message(client)
            late = self._spring_trap(request)
            if late is not None:
                doomed.set()
            if late:
                _close(client)
            time.sleep(self.delay + (late or 0.0))
            server.sendall(request)

    def _spring_trap(self, request):
        with self._lock:
            for index, (markers, _) in enumerate(self._traps):
                if all(marker in request for marker in markers):
                    return self._traps.pop(index)[1]
        return None

    def _pass_replies(self, server, client, doomed):
        with contextlib.suppress(OSError):
            while reply := _read_message(server):
                if doomed.is_set():
                    with self._lock:
                        self.dropped += 1
                    break
                client.sendall(reply)
        _close(client)


def _read_message(source):
    header = _read_exactly(source, 4)
    return header + _read_exactly(source, int.from_bytes(header, "little") - 4)


def _read_exactly(source, count):
    data = bytearray()
    while len(data) < count:
        chunk = source.recv(min(count - len(data), 1 << 20))
        if not chunk:
            raise ConnectionResetError
        data += chunk
    return bytes(data)


def _close(*sockets):
    for end in sockets:
        # Closing alone would not wake a thread that is blocked on the socket.
        with contextlib.suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
