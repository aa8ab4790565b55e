"""Where the named sets are published, and how a file gets from there to the data folder."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from convcp.errors import InputError

TIMEOUT_SECONDS = 20


class Source(NamedTuple):
    address: str
    sha256: Mapping[str, str]


SOURCES = {
    "mnist": Source(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": (
                "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
            ),
            "train-labels-idx1-ubyte.gz": (
                "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
            ),
        },
    ),
    "fashion-mnist": Source(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        {
            "train-images-idx3-ubyte.gz": (
                "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84"
            ),
            "train-labels-idx1-ubyte.gz": (
                "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845"
            ),
            "t10k-images-idx3-ubyte.gz": (
                "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073"
            ),
            "t10k-labels-idx1-ubyte.gz": (
                "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5"
            ),
        },
    ),
    "cifar10": Source(
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
    ),
}


def download(source: Source, file: str, folder: Path) -> None:
    """Fetch one file. It appears in the folder only once it is whole and its checksum is right."""
    import pooch  # Slow to import, and rarely needed.
    from requests import HTTPError, RequestException

    url = source.address + file
    remedy = f"try again, or download it into {folder} yourself"
    log = pooch.get_logger()
    level = log.level
    log.setLevel(logging.WARNING)  # The bar says the same, and goes away if the download fails.
    try:
        # pooch sets the total, but only on a bar that has one.
        with tqdm(desc=file, total=1, unit="B", unit_scale=True, leave=False, disable=None) as bar:
            fetch = pooch.HTTPDownloader(bar, chunk_size=2**16, timeout=TIMEOUT_SECONDS)
            pooch.retrieve(url, f"sha256:{source.sha256[file]}", file, folder, downloader=fetch)
    except HTTPError as error:
        raise InputError(f"the server refused a download ({error}); {remedy}") from error
    except RequestException as error:
        raise InputError(
            f"can't download {url}: no connection, or it broke off; check the network and {remedy}"
        ) from error
    except ValueError as error:
        raise InputError(f"{url} arrived with the wrong checksum; {remedy}") from error
    except OSError as error:
        raise InputError(
            f"can't write {file} into {folder}; set CONVCP_DATA to a writable folder with room"
        ) from error
    finally:
        log.setLevel(level)
