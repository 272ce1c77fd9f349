"""examples/generate.py, with a tiny model whose words are numbers, and with the real one."""

import io
import json
import runpy
import sys
from pathlib import Path

import pytest
from families import make
from tokenizers import Tokenizer, models, pre_tokenizers

EXAMPLE = Path(__file__).parents[2] / "examples" / "generate.py"
TEMPLATE = (
    "{{ bos_token }}{% for message in messages %} {{ 3 if message.role == 'user' else 4 }} "
    "{{ message.content }}{% endfor %}{% if add_generation_prompt %} 4{% endif %}"
)


def run(monkeypatch, *arguments, typed=""):
    monkeypatch.setattr(sys, "argv", ["generate.py", *map(str, arguments)])
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
    runpy.run_path(str(EXAMPLE), run_name="__main__")


@pytest.fixture
def model(tmp_path):
    model = make("AutoModelForCausalLM", "llama", num_hidden_layers=1)
    model.save_pretrained(tmp_path)
    tokenizer = Tokenizer(models.WordLevel({str(number): number for number in range(20)}))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return model


def test_a_chat_follows_the_template_and_remembers_its_turns(model, tmp_path, monkeypatch, capsys):
    settings = {"chat_template": TEMPLATE, "bos_token": {"content": "2"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
    run(monkeypatch, "--model", tmp_path, "--max-new-tokens", 3, typed="7 8\n\n9\n")
    ids, answers = [2], []
    for question in ([7, 8], [9]):
        ids += [3, *question, 4]
        for _ in range(3):
            ids.append(int(model([ids])[0, -1].argmax()))
        answers.append(" ".join(map(str, ids[-3:])))
    assert capsys.readouterr().out.splitlines() == answers


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "has no chat template"),
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{{ messages.clear() }}", "unsafe"),
    ],
)
def test_a_template_that_cannot_serve_is_named(model, tmp_path, monkeypatch, capsys, template, message):
    if template is not None:
        (tmp_path / "chat_template.jinja").write_text(template)
    with pytest.raises(SystemExit):
        run(monkeypatch, "--model", tmp_path, "--chat", "5")
    assert message in capsys.readouterr().err


@pytest.mark.download
def test_smollm2_answers_a_second_question_in_the_light_of_the_first(monkeypatch, capsys):
    run(monkeypatch, "--max-new-tokens", 12, typed="What is the capital of France?\nAnd of Italy?\n")
    first, second = capsys.readouterr().out.splitlines()
    assert "Paris" in first and "Rome" in second
