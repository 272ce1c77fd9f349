"""GLUE's layouts, files as people save them, and the conversion to features."""

import numpy as np
import pytest
import tokenizers

from branchwise.data import Dataset, TFRecordDataset, glue, parse_example, write_tfrecord

PARSES = "sentence1_binary_parse|sentence2_binary_parse|sentence1_parse|sentence2_parse"
MNLI = f"index|promptID|pairID|genre|{PARSES}"
STSB = "index|genre|filename|year|old_index|source1|source2|sentence1|sentence2"
PAIR = {"sentence1": "A", "sentence2": "B"}
CLEAN = 'sentence|label\ngood fun |1\n"so it begins|0\na 5" café\x85, "dull"|0\n'
CLEAN_ROWS = [("good fun", 1), ('"so it begins', 0), ('a 5" café\x85, "dull"', 0)]


@pytest.fixture
def read(tmp_path):
    def read(text, task="sst-2", saved_as="utf-8", **options):
        (tmp_path / "file.tsv").write_bytes(text.replace("|", "\t").encode(saved_as))
        return glue.read(tmp_path / "file.tsv", task, **options)

    return read


def rows(dataset):
    return [(example["sentence"], example["label"]) for example in dataset]


@pytest.mark.parametrize(
    "task, text, texts, label",
    [
        ("CoLA", "gj04|0|*|A\n", {"sentence": "A"}, 0),
        ("cola", "Acceptability|||\ngj04|1||A\n", {"sentence": "A"}, 1),
        ("cola", "index|sentence\n0|A\n", {"sentence": "A"}, -1),
        ("sst2", "sentence|label\nA|1", {"sentence": "A"}, 1),
        ("SST-2", "index|sentence\n0|A\n", {"sentence": "A"}, -1),
        ("mrpc", "Quality|#1 ID|#2 ID|#1 String|#2 String\n1|7|8|A|B\n", PAIR, 1),
        ("mrpc", "index|#1 ID|#2 ID|#1 String|#2 String\n1|7|8|A|B\n", PAIR, -1),
        ("sts-b", f"{STSB}|score\n0|g|f|y|1|s|s|A|B|3.250\n", PAIR, 3.25),
        ("stsb", f"{STSB}\n0|g|f|y|1|s|s|A|B\n", PAIR, -1),
        (
            "qqp",
            "id|qid1|qid2|question1|question2|is_duplicate\n5|6|7|A|B|0\n",
            {"question1": "A", "question2": "B"},
            0,
        ),
        (
            "mnli",
            f"{MNLI}|sentence1|sentence2|label1|gold_label\n0|1|2|g|a|b|c|d|A|B|neutral|contradiction\n",
            {"premise": "A", "hypothesis": "B"},
            2,
        ),
        ("qnli", "index|question|sentence|label\n0|A|B|entailment\n", {"question": "A", "sentence": "B"}, 0),
        ("rte", "index|sentence1|sentence2|label\n0|A|B|not_entailment\n", PAIR, 1),
        ("wnli", "index|sentence1|sentence2|label\n0|A|B|1\n", PAIR, 1),
    ],
)
def test_layouts(read, task, text, texts, label):
    (example,) = read(text, task)
    assert example == {**texts, "label": label, "idx": 0}
    assert example["label"].dtype == (np.float32 if task.startswith("sts") else np.int64)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n" + CLEAN.replace("\n", "\n\n | \n"),
        CLEAN.replace("\n", "||\n"),
        "Film reviews\nexported today|\n\n" + CLEAN,
        CLEAN.replace("sentence|label", " Sentence |LABEL"),
        CLEAN.replace("sentence|label", '"sentence|label"').replace("|1", '|1"'),
        CLEAN.replace("|1", "|1.0"),
        '"label"|"sentence"\n"1"|"good fun "\n"0"|"""so it begins"\n"0"|"a 5"" café\x85, ""dull"""\n',
    ],
)
def test_untidy_files_read_like_the_clean_one(read, text):
    dataset = read(text)
    assert (len(dataset), rows(dataset)) == (3, CLEAN_ROWS)


def test_quotes_are_text_where_any_is_unbalanced(read):
    assert rows(read('sentence|label\n"a"|1\n"b|0\n')) == [('"a"', 1), ('"b', 0)]


def test_encodings(read):
    assert rows(read(CLEAN, saved_as="utf-16")) == CLEAN_ROWS
    assert rows(read(CLEAN, saved_as="latin-1", encoding="latin-1")) == CLEAN_ROWS
    with pytest.raises(ValueError, match=r"file\.tsv, line 4: .*encoding="):
        read(CLEAN, saved_as="latin-1")


@pytest.mark.parametrize(
    "task, text, message",
    [
        ("sst-2", "title\n\nsentence|label\na|1\n\nb|2\n", "line 6: the label must be one of 0, 1, not '2'"),
        ("sst-2", "sentence|label\na|\n", "line 2: the label"),
        ("sst-2", "sentence|label\na|1\nb\n", "line 3: expected 2 .* found 1"),
        ("sst-2", "sentence|label\na|1|0\n", "line 2: expected 2 .* found 3"),
        ("sst-2", "sentence|lable\na|1\n", "line 1: the header has no column 'label'"),
        ("sst-2", "sentence|label|Label\na|1|0\n", "line 1: the header has two columns"),
        ("sst-2", "sentence,label\na,1\n", "no tab-separated header"),
        ("sst-2", "", "no tab-separated header"),
        ("cola", "gj04|1\n", "line 1: expected 4"),
        ("sts-b", "sentence1|sentence2|score\na|b|nan\n", "line 2: the score"),
    ],
)
def test_a_bad_file_gives_its_name_and_line(read, task, text, message):
    with pytest.raises(ValueError, match=rf"file\.tsv.*{message}"):
        read(text, task)


@pytest.fixture
def tokenizer():
    words = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", "good", "bad"]
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: i for i, w in enumerate(words)}, "[UNK]")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    return tokenizer


def test_pairs_are_truncated_and_padded_without_changing_the_tokenizer(read, tokenizer):
    examples = read("index|sentence1|sentence2|label\n0|good|bad|1\n1|good good good good|bad|0\n", "wnli")
    features = glue.convert_examples_to_features(examples, tokenizer, 6, "wnli")
    ((inputs, labels),) = features.batch(2)
    assert inputs["input_ids"].tolist() == [[1, 4, 2, 5, 2, 3], [1, 4, 4, 2, 5, 2]]
    assert inputs["attention_mask"].tolist() == [[1, 1, 1, 1, 1, 0], [1] * 6]
    assert inputs["token_type_ids"].tolist() == [[0, 0, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]]
    assert (len(features), labels.tolist(), labels.dtype) == (2, [1, 0], np.int64)
    assert {array.dtype for array in inputs.values()} == {np.dtype(np.int32)}
    assert tokenizer.padding is None and tokenizer.truncation is None


def test_examples_from_records_without_padding(read, tokenizer, tmp_path):
    write_tfrecord(tmp_path / "records", read("sentence|label\ngood|1\n"))
    examples = TFRecordDataset(tmp_path / "records").map(parse_example)
    ((inputs, label),) = glue.convert_examples_to_features(examples, tokenizer, 9, "sst-2", padding=False)
    assert (inputs["input_ids"].tolist(), label) == ([1, 4, 2], 1)


@pytest.mark.parametrize(
    "label, max_length, task, message",
    [
        (1, 2, "sst-2", "no room"),
        (1, 9, "rte", "'sentence1'"),
        (1, 9, "squad", "mnli"),
        (2, 9, "cola", "below 2"),
    ],
)
def test_bad_conversions(tokenizer, label, max_length, task, message):
    examples = Dataset.from_sequence([{"sentence": "good", "label": label}])
    with pytest.raises(ValueError, match=message):
        list(glue.convert_examples_to_features(examples, tokenizer, max_length, task))


def test_padding_takes_the_names_of_transformers(tokenizer):
    def length(padding):
        examples = Dataset.from_sequence([{"sentence": "a", "label": 1}])
        features = glue.convert_examples_to_features(examples, tokenizer, 9, "sst-2", padding=padding)
        return len(next(iter(features))[0]["input_ids"])

    assert length("do_not_pad") == length(False) < length("max_length") == 9
    with pytest.raises(ValueError, match=r"'longest'.*padded_batch"):
        length("longest")
