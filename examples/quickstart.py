"""An embedding fed integer ids, an `if` on a tensor, the graph, and its time beside plain NumPy's."""

import timeit

import numpy as np

import branchwise as bw

bw.set_random_seed(0)
embed = bw.layers.Embedding(1000, 64)
weights = np.random.default_rng(0).normal(size=(64, 64)).astype(np.float32)


def encode(x, want_hidden):
    hidden = np.tanh(x @ weights)
    scores = np.exp(hidden - hidden.max(axis=-1, keepdims=True))
    outputs = ((scores / scores.sum(axis=-1, keepdims=True)).mean(axis=1),)
    if want_hidden:
        outputs += (hidden - hidden.mean(axis=1, keepdims=True),)
    return outputs


def microseconds(function, *args):
    return min(timeit.repeat(lambda: function(*args), number=200, repeat=5)) / 200 * 1e6


print("Ids are cast on feed, if their values survive.")
ids = np.array([[3, 14, 159], [26, 535, 897]])
declared = bw.layers.Input((3,), dtype="int32", name="ids")
model = bw.Model(declared, embed(declared))
x = model.predict(ids)
print(f"  {ids.dtype} ids {ids.shape} -> {x.dtype} vectors {x.shape}")
try:
    model.predict(ids + 0.5)
except bw.FeedError as error:
    print(f"  FeedError: {error}")

print("\nOne graph serves both values of a tensor flag. The absent output is padded.")
compiled = bw.function(encode)
for flag in (np.True_, np.False_):
    print(f"  want_hidden={flag!r}: shapes {[output.shape for output in compiled(x, flag)]}")
print(f"  traces: {compiled.trace_count}")

print(f"\n{compiled.trace(x, np.True_)}")

np.testing.assert_allclose(compiled(x, np.True_)[0], encode(x, np.True_)[0], rtol=1e-5)
print("The results agree. Time for one call:")
print(f"  plain NumPy  {microseconds(encode, x, np.True_):5.1f} us")
print(f"  branchwise   {microseconds(compiled, x, np.True_):5.1f} us")
