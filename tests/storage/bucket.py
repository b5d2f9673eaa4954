"""A `gs://` bucket on loopback, behind a proxy that counts requests and makes some of them fail.

TensorFlow's `gs://` file system has Google's host names built in, and reads its settings when it
loads. So it runs in a child process with `Bucket.environment()`. That sends every HTTP request to
the proxy, which answers from an emulator or refuses, and never connects to any other host. It also
supplies a dummy token, so that TensorFlow does not look for credentials on a metadata host.

    with running_bucket() as bucket:
        subprocess.run([sys.executable, "program.py"], env=bucket.environment())

The child can call the public methods of `Faults` through `connect()`.
"""

import contextlib
import http.client
import http.server
import logging
import os
import random
import re
import ssl
import tempfile
import threading
import time
import urllib.parse
import xmlrpc.client
import xmlrpc.server

URL = "gs://bucket"
FAULT_KINDS = ("unavailable", "expired token", "dropped request", "lost answer", "cut answer")

_HOSTS = ("www.googleapis.com", "storage.googleapis.com")
_STATUS_OF_FAULT = {"unavailable": 503, "expired token": 401}
_CONTROL_VARIABLE = "TEST_BUCKET_CONTROL"


def connect():
    """The `Faults` of the bucket that this process was started for."""
    return xmlrpc.client.ServerProxy(os.environ[_CONTROL_VARIABLE], allow_none=True)


class Faults:
    """Decides which requests fail, and keeps a log. A request is known as "METHOD /path?query"."""

    def __init__(self):
        self._lock = threading.Lock()
        self.reset()

    def reset(self):
        """Ends all faults and empties the log."""
        self._log, self._bytes_read, self._injected = [], 0, []
        self._choose = lambda request: None
        self._outage_ends = 0

    def fail(self, pattern, kind, skip=0, count=1):
        """Lets `skip` requests that match `pattern` pass, and then fails `count` of them."""
        plan = iter([None] * skip + [kind] * count)
        self._choose = lambda request: next(plan, None) if re.search(pattern, request) else None

    def fail_at_random(self, rate, count, seed):
        """Fails this share of all requests, in any way, until there have been `count` faults."""
        dice = random.Random(seed)

        def choose(request):
            is_hit = len(self._injected) < count and dice.random() < rate
            return dice.choice(FAULT_KINDS) if is_hit else None

        self._choose = choose

    def begin_outage(self, seconds):
        """Fails every request for a while. These do not count as injected faults."""
        self._outage_ends = time.monotonic() + seconds

    def requests(self):
        return list(self._log)

    def injected(self):
        """The kind and the request of each fault so far."""
        return list(self._injected)

    def mebibytes_read(self):
        return self._bytes_read / 2**20

    def _fault_for(self, request):
        with self._lock:
            self._log.append(request)
            if time.monotonic() < self._outage_ends:
                return "unavailable"
            if kind := self._choose(request):
                self._injected.append((kind, request))
            return kind

    def _count_answer(self, size):
        with self._lock:
            self._bytes_read += size


class _Proxy(http.server.BaseHTTPRequestHandler):
    """Opens a tunnel for Google's storage hosts, and plays their part at its other end."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        if self.path.removesuffix(":443") not in _HOSTS:
            self._refuse()
            return
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with (
            contextlib.suppress(OSError),
            self.server.tls.wrap_socket(self.connection, server_side=True) as tunnel,
        ):
            _Store(tunnel, self.client_address, self.server)

    def _refuse(self):
        self.server.refused.append(self.path)
        self.send_error(403)

    do_GET = do_POST = _refuse

    def log_message(self, *args):
        pass


class _Store(_Proxy):
    """Passes a request on to the emulator, unless it is to fail."""

    def _serve(self):
        body = self._read_body()
        faults = self.server.faults
        fault = faults._fault_for(f"{self.command} {urllib.parse.unquote(self.path)}")
        self.close_connection = True
        if fault in _STATUS_OF_FAULT:
            self.send_error(_STATUS_OF_FAULT[fault])
        elif fault != "dropped request":
            answer, content = self._ask_emulator(body)
            faults._count_answer(len(content))
            if fault != "lost answer":
                self._send(answer, content, is_cut=fault == "cut answer")

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _ask_emulator(self, body):
        about_transfer = ("Expect", "Transfer-Encoding", "Content-Length")
        headers = {key: value for key, value in self.headers.items() if key not in about_transfer}
        if "uploadType=media" in self.path and not body:
            # TensorFlow marks a folder with an empty object, which the emulator cannot store.
            body = b"/"
        with contextlib.closing(http.client.HTTPConnection(*self.server.emulator)) as emulator:
            emulator.request(self.command, self.path, body, headers)
            answer = emulator.getresponse()
            return answer, answer.read()

    def _send(self, answer, content, is_cut):
        self.send_response_only(answer.status)
        for key, value in answer.getheaders():
            self.send_header(key, value.replace("http://", "https://"))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if is_cut else content)


class Bucket:
    """A running bucket.

    Attributes:
        faults: Its `Faults`.
        refused: The addresses, other than the bucket's, that a child has asked the proxy for.
    """

    def __init__(self, proxy, control, certificate_file):
        self.faults, self.refused = proxy.faults, proxy.refused
        self._proxy_url = f"http://127.0.0.1:{proxy.server_port}"
        self._control_url = f"http://127.0.0.1:{control.server_address[1]}"
        self._certificate_file = certificate_file

    def environment(self):
        """The environment variables for a child process that uses this bucket."""
        inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        return {
            **inherited,
            "http_proxy": self._proxy_url,
            "https_proxy": self._proxy_url,
            "no_grpc_proxy": "127.0.0.1,localhost",
            "CURL_CA_BUNDLE": self._certificate_file,
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "dummy",
            "NO_GCE_CHECK": "true",
            # TensorFlow's own retries would hide each fault from the code under test.
            "GCS_RETRY_CONFIG_MAX_RETRIES": "0",
            # It clears a buffer of this size for each file that it opens. The default is 64.
            "GCS_READ_CACHE_BLOCK_SIZE_MB": "1",
            _CONTROL_VARIABLE: self._control_url,
        }


@contextlib.contextmanager
def running_bucket():
    """Yields an empty `Bucket`, served by threads of this process."""
    import trustme
    from gcp_storage_emulator.server import create_server

    logging.getLogger("gcp_storage_emulator").setLevel(logging.CRITICAL)
    with contextlib.ExitStack() as stack:
        name = URL.removeprefix("gs://")
        emulator = stack.enter_context(create_server("127.0.0.1", 0, True, default_bucket=name))
        authority = trustme.CA()
        certificate_file = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "ca")
        authority.cert_pem.write_to_path(certificate_file)

        proxy = http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Proxy)
        proxy.emulator = emulator._api._httpd.server_address
        proxy.faults, proxy.refused = Faults(), []
        proxy.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*_HOSTS).configure_cert(proxy.tls)
        control = xmlrpc.server.SimpleXMLRPCServer(
            ("127.0.0.1", 0), logRequests=False, allow_none=True
        )
        control.register_instance(proxy.faults)
        for server in (proxy, control):
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            stack.callback(server.shutdown)
        yield Bucket(proxy, control, certificate_file)
