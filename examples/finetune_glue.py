"""Fine-tune a small BERT on a GLUE task, and print its accuracy on the dev set.

pip install 'branchwise[data,models]'
python examples/finetune_glue.py glue_data/SST-2
"""

import argparse
import pathlib
import sys
import time

from tokenizers import Tokenizer

import branchwise as bw
from branchwise.data import Dataset, glue


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=pathlib.Path, help="has train.tsv and dev.tsv")
    parser.add_argument(
        "--task", default="sst-2", choices=["sst-2", "cola", "mrpc", "qqp", "qnli", "rte", "wnli"]
    )
    parser.add_argument(
        "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="a Hub name or a folder"
    )
    parser.add_argument("--examples", type=int, default=24_000, help="how many to train on (%(default)s)")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--learning-rate", type=float, default=1e-4)
    parser.add_argument("--max-length", type=int, default=128)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def load_tokenizer(model):
    path = pathlib.Path(model, "tokenizer.json")
    return Tokenizer.from_file(str(path)) if path.is_file() else Tokenizer.from_pretrained(model)


def similar_lengths_together(features, batch_size):
    """Batch rows of about one length, since padding costs as much as text. The count is kept."""
    rows = sorted(features, key=lambda row: len(row[0]["input_ids"]))
    return Dataset.from_sequence(rows).padded_batch(batch_size)


def main():
    args = parse_arguments()
    bw.set_random_seed(args.seed)
    try:
        train, dev = (glue.read(args.folder / f"{split}.tsv", args.task) for split in ("train", "dev"))
        model = bw.models.BertForSequenceClassification.from_pretrained(args.model)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    tokenizer = load_tokenizer(args.model)

    def batches_of(examples):
        features = glue.convert_examples_to_features(
            examples, tokenizer, args.max_length, args.task, padding=False
        )
        return similar_lengths_together(features, args.batch_size)

    batches = batches_of(train.shuffle(len(train)).repeat().take(args.examples))
    print(f"Training on {args.examples:,} of {len(train):,} examples, in {len(batches):,} batches.")

    # With no decay_steps, the rate reaches zero at the last step of `fit`.
    rate = bw.optimizers.schedules.CosineDecay(
        0.0, warmup_target=args.learning_rate, warmup_steps=len(batches) // 10
    )
    loss = bw.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(bw.optimizers.AdamW(rate, weight_decay=0.01), loss, metrics=["accuracy"])
    start = time.perf_counter()
    model.fit(batches.shuffle(len(batches)))
    print(f"{args.examples / (time.perf_counter() - start):.0f} examples a second")

    results = model.evaluate(batches_of(dev), verbose=0, return_dict=True)
    print(f"Dev accuracy: {results['accuracy']:.4f}")


if __name__ == "__main__":
    main()
