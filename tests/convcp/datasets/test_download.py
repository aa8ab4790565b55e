import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from convcp.datasets import download, load_dataset

LABELS = "train-labels-idx1-ubyte.gz"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.lstrip("/")
        self.server.requests.append(name)
        if name not in self.server.files:
            return self.send_error(404)
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[:5] if name == self.server.breaks_off else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, data_folder, packed_mnist_files, cifar_archive):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = packed_mnist_files | {"cifar-10-binary.tar.gz": cifar_archive}
        server.requests, server.breaks_off = [], None
        address = f"http://127.0.0.1:{server.server_port}/"
        for name, source in download.SOURCES.items():
            sums = {file: hashlib.sha256(server.files[file]).hexdigest() for file in source.sha256}
            monkeypatch.setitem(download.SOURCES, name, download.Source(address, sums))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "files", "samples"), [("mnist", 4, 2), ("fashion-mnist", 4, 2), ("cifar10", 1, 10)]
)
def test_downloads_once(server, data_folder, name, files, samples):
    for _ in range(2):
        assert len(load_dataset(name).t_train) == samples
        assert len(server.requests) == len(list((data_folder / name).iterdir())) == files


@pytest.mark.parametrize("cause", ["wrong checksum", "404", "broke off"])
def test_a_failed_download_leaves_nothing_and_goes_on_later(server, data_folder, refused, cause):
    whole = dict(server.files)
    if cause == "wrong checksum":
        server.files[LABELS] = b"<html>Log in to this network</html>"
    elif cause == "404":
        del server.files[LABELS]
    else:
        server.breaks_off = LABELS
    refused("mnist", f"{LABELS}.*{cause}|{cause}.*{LABELS}")
    assert [path.name for path in (data_folder / "mnist").iterdir()] == [server.requests[0]]

    server.files, server.breaks_off = whole, None
    assert load_dataset("mnist").t_train.tolist() == [7, 1]
    assert len(server.requests) == 5


def test_without_a_connection_the_line_says_where_the_file_goes(server, refused):
    server.shutdown()
    server.server_close()
    refused("cifar10", "no connection.*download it into .*cifar10")


def test_an_unusable_data_folder_is_named(server, data_folder, refused):
    data_folder.write_text("a file")
    refused("mnist", "set CONVCP_DATA")
