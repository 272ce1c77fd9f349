"""Time ResNet-50, and an epoch of two small convnets, beside PyTorch and onnxruntime on the same threads.

All start from the same weights, and their results must agree. They take turns, with a pause in which the
others' threads go to sleep, and a time is a median. PyTorch runs in both of its layouts. For ResNet it is
traced and frozen, which folds the normalisations, and onnxruntime gets PyTorch's own export.
"""

import argparse
import copy
import functools
import io
import statistics
import time
import warnings

import numpy as np
import onnxruntime
import report
import torch
import transformers

import branchwise as bw
from branchwise import layers

CHECKPOINT = "microsoft/resnet-50"
LAYOUTS = {"PyTorch": torch.contiguous_format, "PyTorch, channels last": torch.channels_last}
PAUSE_SECONDS, TURN_SECONDS = 0.2, 0.3
BATCH_SIZE, CLASSES = 128, 10


@functools.cache
def resnets():
    """Return our model, PyTorch's, and a session of onnxruntime."""
    theirs = transformers.AutoModelForImageClassification.from_pretrained(
        CHECKPOINT, return_dict=False
    ).eval()
    exported = io.BytesIO()
    names = {"input_names": ["pixels"], "dynamic_axes": {"pixels": [0]}}
    torch.onnx.export(theirs, (torch.zeros(1, 3, 224, 224),), exported, dynamo=False, **names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = bw.get_num_threads()
    session = onnxruntime.InferenceSession(exported.getvalue(), options)
    return bw.models.AutoModelForImageClassification.from_pretrained(CHECKPOINT), theirs, session


def frozen(model, pixels, layout):
    x = torch.tensor(pixels).contiguous(memory_format=layout)
    with torch.no_grad():
        traced = torch.jit.freeze(
            torch.jit.trace(copy.deepcopy(model).to(memory_format=layout), x, check_trace=False)
        )
    return torch.no_grad()(lambda: traced(x)[0].numpy())


def resnet(batch):
    """Return each engine's function, which gives the logits."""
    ours, theirs, session = resnets()
    pixels = np.random.default_rng(0).normal(size=(batch, 3, 224, 224)).astype(np.float32)
    decorated = bw.function(ours)
    decorated.trace(pixels).compile()
    runs = {
        "branchwise": lambda: decorated(pixels)[0],
        "onnxruntime": lambda: session.run(None, {"pixels": pixels})[0],
    }
    return runs | {name: frozen(theirs, pixels, layout) for name, layout in LAYOUTS.items()}


class ChannelsLast(torch.nn.Module):
    def forward(self, x):
        return x.movedim(1, -1)


def convnets(shape, widths, is_normalized):
    """Return our model and PyTorch's, with the same weights."""
    ours, theirs, (side, _, channels) = [layers.Input(shape)], [], shape
    for width in widths:
        if is_normalized:
            ours += [layers.Conv2D(width, 3, padding="same", use_bias=False), layers.BatchNormalization()]
            theirs += [
                torch.nn.Conv2d(channels, width, 3, padding=1, bias=False),
                torch.nn.BatchNorm2d(width, 1e-3),
            ]
        else:
            ours.append(layers.Conv2D(width, 3))
            theirs.append(torch.nn.Conv2d(channels, width, 3))
        ours += [layers.Activation("relu"), layers.MaxPooling2D()]
        theirs += [torch.nn.ReLU(inplace=True), torch.nn.MaxPool2d(2)]
        side, channels = (side if is_normalized else side - 2) // 2, width
    model = bw.Sequential([*ours, layers.Flatten(), layers.Dense(CLASSES)])
    head = torch.nn.Linear(side * side * channels, CLASSES)
    peer = torch.nn.Sequential(*theirs, ChannelsLast(), torch.nn.Flatten(), head)
    for parameter, weight in zip(peer.parameters(), model.trainable_weights, strict=True):
        values = weight.numpy()
        parameter.data.copy_(torch.tensor(values.transpose(3, 2, 0, 1) if values.ndim == 4 else values.T))
    return model, peer


def torch_epoch(model, images, labels, layout):
    model = copy.deepcopy(model).to(memory_format=layout)
    x, y = torch.tensor(images).movedim(-1, 1).clone(memory_format=layout), torch.tensor(labels)
    optimizer = torch.optim.Adam(model.parameters(), eps=1e-7, fused=True)

    def run():
        losses = []
        for batch, wanted in zip(x.split(BATCH_SIZE), y.split(BATCH_SIZE), strict=True):
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(model(batch), wanted)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return np.mean(losses)

    return run


def convnet(shape, widths, is_normalized, steps):
    """Return each engine's function, which trains for an epoch and gives its mean loss."""
    bw.set_random_seed(0)
    rng = np.random.default_rng(0)
    labels = rng.integers(0, CLASSES, steps * BATCH_SIZE)
    images = (rng.normal(size=(CLASSES, *shape))[labels] / 8 + rng.normal(size=(len(labels), *shape))).astype(
        np.float32
    )
    model, peer = convnets(shape, widths, is_normalized)
    model.compile("adam", bw.losses.SparseCategoricalCrossentropy(from_logits=True))

    def run():
        return model.fit(images, labels, BATCH_SIZE, shuffle=False, verbose=0).history["loss"][0]

    return {"branchwise": run} | {
        name: torch_epoch(peer, images, labels, layout) for name, layout in LAYOUTS.items()
    }


def turn(run):
    time.sleep(PAUSE_SECONDS)
    start, times = time.perf_counter(), []
    while time.perf_counter() < start + TURN_SECONDS:
        before = time.perf_counter()
        run()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


def race(runs, turns, tolerance):
    ours, *others = (run() for run in runs.values())
    for theirs in others:
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    rounds = [{name: turn(run) for name, run in runs.items()} for _ in range(turns)]
    return {name: statistics.median(times[name] for times in rounds) for name in runs}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    workloads = {
        "resnet50_batch1": (lambda _: resnet(1), 1e-4),
        "resnet50_batch8": (lambda _: resnet(8), 1e-4),
        "convnet": (
            functools.partial(convnet, (28, 28, 1), (32, 64), False),
            2e-2,
        ),  # Keras's example for MNIST.
        "convnet_batch_norm": (functools.partial(convnet, (32, 32, 3), (32, 64, 128), True), 2e-2),
    }
    parser.add_argument("--only", nargs="+", choices=workloads, default=workloads)
    parser.add_argument("--threads", type=int, default=bw.get_num_threads())
    parser.add_argument("--steps", type=int, default=40, help=f"batches of {BATCH_SIZE} images in an epoch")
    parser.add_argument("--turns", type=int, default=7)
    options = parser.parse_args()
    bw.set_num_threads(options.threads)
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore")  # PyTorch's, about tracing.
    print("| Work | Ours | Peers | Fastest peer ÷ ours |\n| --- | ---: | --- | ---: |")
    for name in options.only:
        prepare, tolerance = workloads[name]
        times = race(prepare(options.steps), options.turns, tolerance)
        ours = times.pop("branchwise")
        peers = "; ".join(f"{peer} {report.duration(seconds)}" for peer, seconds in times.items())
        print(
            f"| `{name}` | {report.duration(ours)} | {peers} | {min(times.values()) / ours:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
