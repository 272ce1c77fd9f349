"""TensorFlow's `Example` message. Its schema is built at run time, so any version of protobuf serves."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from branchwise.data import elements, extras
from branchwise.nn.types import Array

_DTYPES = {"bytes_list": object, "float_list": np.float32, "int64_list": np.int64}


@functools.cache
def _example_class() -> Any:
    descriptors = extras.load("google.protobuf.descriptor_pb2")
    field = descriptors.FieldDescriptorProto
    schema = descriptors.FileDescriptorProto(name="example.proto", syntax="proto3")

    feature = schema.message_type.add(name="Feature")
    feature.oneof_decl.add(name="kind")
    item_types = (field.TYPE_BYTES, field.TYPE_FLOAT, field.TYPE_INT64)
    for number, (kind, item_type) in enumerate(zip(_DTYPES, item_types, strict=True), 1):
        values = schema.message_type.add(name=kind.title())
        values.field.add(name="value", number=1, type=item_type, label=field.LABEL_REPEATED)
        feature.field.add(
            name=kind, number=number, type=field.TYPE_MESSAGE, type_name=f".{values.name}", oneof_index=0
        )

    # On the wire a map is a list of entries. Writing it as one fixes their order.
    entry = schema.message_type.add(name="Entry")
    entry.field.add(name="key", number=1, type=field.TYPE_STRING)
    entry.field.add(name="value", number=2, type=field.TYPE_MESSAGE, type_name=".Feature")
    schema.message_type.add(name="Features").field.add(
        name="feature", number=1, type=field.TYPE_MESSAGE, type_name=".Entry", label=field.LABEL_REPEATED
    )
    schema.message_type.add(name="Example").field.add(
        name="features", number=1, type=field.TYPE_MESSAGE, type_name=".Features"
    )

    pool = extras.load("google.protobuf.descriptor_pool").DescriptorPool()
    pool.Add(schema)
    return extras.load("google.protobuf.message_factory").GetMessageClass(
        pool.FindMessageTypeByName("Example")
    )


def parse_example(record: bytes) -> dict[str, Array]:
    """Return the features of a serialized `tf.train.Example`, as vectors of int64, float32 or `bytes`."""
    if not isinstance(record, (bytes, bytearray, memoryview)):
        raise TypeError(
            f"parse_example takes one record's bytes, not a {type(record).__name__}: map before `batch`"
        )
    try:
        example = _example_class().FromString(bytes(record))
    except extras.load("google.protobuf.message").DecodeError as error:
        raise ValueError(f"the record {record!r:.40} is not a tf.train.Example") from error
    features = {}
    for entry in example.features.feature:
        kind = entry.value.WhichOneof("kind") or "float_list"
        features[entry.key] = np.array(getattr(entry.value, kind).value[:], _DTYPES[kind])
    return dict(sorted(features.items()))


def serialize_example(features: Mapping[str, object]) -> bytes:
    """Return a `tf.train.Example`. The format has no shapes, so arrays are flattened."""
    example = _example_class()()
    for name, value in features.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of a feature must be a string, not {name!r}")
        kind, values = _as_list(name, elements.as_array(value, f"feature {name!r}").ravel())
        target = getattr(example.features.feature.add(key=name).value, kind)
        target.SetInParent()
        target.value.extend(values)
    return bytes(example.SerializeToString())


def _as_list(name: str, array: Array) -> tuple[str, list[object]]:
    if array.dtype.kind == "O":
        return "bytes_list", [item.encode() if isinstance(item, str) else bytes(item) for item in array]
    if array.dtype.kind in "biu":
        if array.dtype.kind == "u" and array.max(initial=0) >= 2**63:
            raise ValueError(f"feature {name!r} has {array.max()}, which does not fit int64")
        return "int64_list", array.astype(np.int64).tolist()
    if array.dtype.kind != "f":
        raise TypeError(f"feature {name!r} has the dtype {array.dtype}, which an Example cannot hold")
    try:
        with np.errstate(over="raise"):
            return "float_list", array.astype(np.float32).tolist()
    except FloatingPointError:
        raise ValueError(f"feature {name!r} has a value that does not fit float32") from None
