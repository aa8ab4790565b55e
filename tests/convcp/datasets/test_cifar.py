import gzip
import os

import pytest

from convcp.datasets import cifar, load_dataset

THIRD = "cifar-10-batches-bin/data_batch_3.bin"


def test_reads_planes_in_batch_order(data_folder, write, cifar_files):
    write(data_folder / "cifar10", cifar_files)
    data = load_dataset("cifar10")
    assert data.t_train.tolist() == [1, 1, 2, 2, 3, 3, 4, 4, 5, 5]
    assert data.t_test.tolist() == [6, 6]
    assert data.picture_shape == (3, 32, 32)
    assert data.x_train[5].tobytes() == cifar_files[THIRD][3074:]


def test_packed_and_unpacked_are_the_same(tmp_path, write, cifar_files, cifar_archive):
    folders = (
        write(tmp_path / "unpacked", cifar_files),
        tmp_path / "unpacked" / "cifar-10-batches-bin",
        write(tmp_path / "packed", {"cifar-10-binary.tar.gz": cifar_archive}),
        write(tmp_path / "tar", {"cifar-10-binary.tar": gzip.decompress(cifar_archive)}),
        write(tmp_path / "half", {"cifar-10-binary.tar.gz": cifar_archive, THIRD: b"cut"}),
    )
    assert len({load_dataset(folder).fingerprint() for folder in folders}) == 1


@pytest.mark.parametrize("length", [0, 5, 2000, 20_000, -4])
def test_a_cut_off_archive_is_refused(tmp_path, write, refused, cifar_archive, length):
    refused(write(tmp_path, {cifar.ARCHIVE: cifar_archive[:length]}), "cut off")


def test_a_flipped_bit_in_the_archive_is_noticed(tmp_path, write, refused, cifar_archive):
    damaged = bytearray(cifar_archive)
    damaged[len(damaged) // 2] ^= 1
    refused(write(tmp_path, {cifar.ARCHIVE: damaged}), "damaged")


@pytest.mark.parametrize("length", [0, 3000])
def test_a_cut_off_batch_is_refused(tmp_path, write, refused, cifar_files, length):
    cifar_files[THIRD] = cifar_files[THIRD][:length]
    refused(write(tmp_path, cifar_files), "data_batch_3.bin in .* is cut off")


def test_a_batch_that_is_cut_between_records_is_refused(tmp_path, write, refused, cifar_files):
    folder = write(tmp_path, cifar_files)
    for name in cifar_files.keys() - {THIRD}:
        os.truncate(folder / name, cifar.PUBLISHED_BATCH_BYTES)  # fills it up with zeros
    refused(folder, "data_batch_3.bin in .* is cut off")


def test_a_missing_or_foreign_batch_is_named(data_folder, write, refused, cifar_files):
    folder = write(data_folder / "cifar10", cifar_files | {THIRD: b"\x0a" * 6146})
    refused("cifar10", "labels above 9")
    (folder / THIRD).unlink()
    refused("cifar10", "lacks data_batch_3.bin")
