"""TFRecord files and Example messages, against bytes that follow the format's definition and TensorFlow."""

import gzip
import importlib.util
import json
import struct
import subprocess
import sys
import tracemalloc
import zlib

import numpy as np
import pytest

from branchwise.data import Dataset, TFRecordDataset, parse_example, write_tfrecord

COMPRESSIONS = [None, "GZIP", "ZLIB"]
COMPRESS = {None: bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
FEATURES = {"ids": [1, -2, 2**63 - 1], "none": [], "scores": [0.5, -1.25], "texts": [b"a\0", "é".encode()]}


def masked_crc(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + masked_crc(struct.pack("<Q", length))


def record(payload):
    return header(len(payload)) + payload + masked_crc(payload)


def as_lists(example):
    return {name: values.tolist() for name, values in example.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.tfrecord"


def test_the_bytes_on_disk(path):
    assert write_tfrecord(path, [b"", b"123456789"]) == 2
    assert path.read_bytes() == bytes(8) + bytes.fromhex("29039807d8ea82a2") + record(b"123456789")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_round_trip(path, compression):
    payloads = [b"", np.random.default_rng(0).bytes(200_000), bytes(3_000_000)]
    write_tfrecord(path, payloads, compression)
    dataset = TFRecordDataset([path, str(path)], compression)
    assert (len(dataset), list(dataset)) == (6, payloads * 2)
    write_tfrecord(path, [], compression)
    assert (len(dataset), list(dataset)) == (0, [])


def test_compressed_files_that_were_joined(path):
    path.write_bytes(gzip.compress(record(b"a")) + gzip.compress(record(b"b")))
    assert list(TFRecordDataset(path, "GZIP")) == [b"a", b"b"]


def test_features(path):
    write_tfrecord(path, [FEATURES, {"flag": True, "grid": np.eye(2, dtype=np.uint8), "text": "é"}])
    first, second = TFRecordDataset(path).map(parse_example)
    assert as_lists(first) == FEATURES
    assert [array.dtype for array in first.values()] == [np.int64, np.float32, np.float32, object]
    assert as_lists(second) == {"flag": [1], "grid": [1, 0, 0, 1], "text": ["é".encode()]}


def test_unpacked_lists_unknown_fields_and_a_feature_without_a_kind():
    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    unpacked = field(2, field(3, b"\x08\x01\x08\x02")) + field(1, b"a")
    example = field(1, field(1, unpacked) + field(1, field(1, b"b"))) + field(9, b"new")
    assert as_lists(parse_example(example)) == {"a": [1, 2], "b": []}
    with pytest.raises(ValueError, match=r"not a tf\.train\.Example"):
        parse_example(b"\xff\xff")


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_cut_and_every_flipped_byte_gives_the_file_and_offset(path, compression):
    good, last = record(b"first"), record(b"second")
    cuts = [last[:end] for end in range(1, len(last))]
    flips = [last[:i] + bytes([last[i] ^ 1]) + last[i + 1 :] for i in range(len(last))]
    for damaged in cuts + flips:
        path.write_bytes(COMPRESS[compression](good + damaged))
        iterator = iter(TFRecordDataset(path, compression))
        assert next(iterator) == b"first"
        with pytest.raises(ValueError, match=rf"data\.tfrecord: the record at byte offset {len(good)} "):
            next(iterator)
        if damaged in cuts:
            with pytest.raises(ValueError, match="truncated"):
                len(TFRecordDataset(path, compression))


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_a_truncated_compressed_stream(path, compression):
    whole = COMPRESS[compression](record(b"first"))
    for end in range(len(whole)):
        path.write_bytes(whole[:end])
        with pytest.raises(ValueError, match="byte offset"):
            list(TFRecordDataset(path, compression))


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("length", [2**31, 2**64 - 1])
def test_an_absurd_length_is_refused(path, compression, length):
    path.write_bytes(COMPRESS[compression](header(length) + bytes(50)))
    with pytest.raises(ValueError, match=f"offset 0 .*{length} bytes"):
        next(iter(TFRecordDataset(path, compression)))


@pytest.mark.parametrize("written, read", [("GZIP", None), (None, "GZIP"), ("ZLIB", "GZIP")])
def test_the_wrong_compression_names_the_right_one(path, written, read):
    write_tfrecord(path, [b"payload"], written)
    with pytest.raises(ValueError, match=f"compression_type={written!r}"):
        len(TFRecordDataset(path, read))


def test_counting_reads_no_payload(path):
    path.write_bytes(header(3) + b"corrupt")
    assert len(TFRecordDataset(path)) == 1


@pytest.mark.parametrize("bad", [(1, 2), {"a": 1j}, {"a": np.uint64(2**63)}, {"a": 1e300}, {"a": {"b": 1}}])
def test_a_failed_write_leaves_the_old_file_alone(path, bad):
    write_tfrecord(path, [b"old"])
    with pytest.raises((TypeError, ValueError), match="element 1 "):
        write_tfrecord(path, [b"new", bad])
    assert (list(path.parent.iterdir()), list(TFRecordDataset(path))) == ([path], [b"old"])


def test_bad_arguments(path):
    with pytest.raises(FileNotFoundError, match=r"data\.tfrecord"):
        TFRecordDataset(path)
    with pytest.raises(ValueError, match="'GZIP'"):
        write_tfrecord(path, [], "gz")
    with pytest.raises(ValueError, match="infinite"):
        write_tfrecord(path, Dataset.from_sequence([b""]).repeat())


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_reading_holds_little_of_the_file(path, compression):
    write_tfrecord(path, [bytes(10_000)] * 1_000, compression)
    tracemalloc.start()
    try:
        assert sum(map(len, TFRecordDataset(path, compression))) == 10_000_000
        assert tracemalloc.get_traced_memory()[1] < 1_000_000
    finally:
        tracemalloc.stop()


TENSORFLOW_COPIES = """
import json, sys
import tensorflow as tf

kinds = {"ids": tf.int64, "none": tf.float32, "scores": tf.float32, "texts": tf.string}
for source, target, compression in json.loads(sys.argv[1]):
    with tf.io.TFRecordWriter(target, compression or "") as writer:
        for record in tf.data.TFRecordDataset(source, compression):
            parsed = tf.io.parse_single_example(record, {k: tf.io.VarLenFeature(v) for k, v in kinds.items()})
            example = tf.train.Example()
            for name, kind in zip(kinds, ("int64_list", "float_list", "float_list", "bytes_list")):
                values = getattr(example.features.feature[name], kind).value
                values.extend(parsed[name].values.numpy().tolist())
            writer.write(example.SerializeToString())
"""


@pytest.mark.peer
@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow")
def test_tensorflow_reads_our_files_and_we_read_its(tmp_path):
    jobs = [(str(tmp_path / f"ours{kind}"), str(tmp_path / f"theirs{kind}"), kind) for kind in COMPRESSIONS]
    for ours, _, compression in jobs:
        write_tfrecord(ours, [FEATURES] * 3, compression)
    subprocess.run([sys.executable, "-c", TENSORFLOW_COPIES, json.dumps(jobs)], check=True, timeout=300)
    for _, theirs, compression in jobs:
        examples = TFRecordDataset(theirs, compression).map(parse_example)
        assert [as_lists(example) for example in examples] == [FEATURES] * 3
