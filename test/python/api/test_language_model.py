"""`qnn.LanguageModel` and `qnn generate`, on tiny decoders."""

import copy
import io
import itertools
import json
import shutil

import numpy as np
import onnx
import pytest

import qnn
from qnn._api.compile import compile_model
from qnn._api.language.folder import Folder
from qnn._api.language.sampling import Sampler
from qnn._cli import main
from qnn._compiler import targets
from qnn._frontends.formats import input_specs
from qnn._support.text_files import Config
from qnn._tools import timing
from qnn._tools.samples import made_up_call
from support import onnx_text, toolchains
from support.decoders import (
    CONTEXT,
    WORDS,
    four_bit_decoder,
    plain_decoder,
    with_two_angle_tables,
    write_folder,
)
from support.onnx_text import assert_close, floats, peer
from support.processes import run

TOKENS = np.random.default_rng(0).integers(0, 64, 330)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("genai"), four_bit_decoder())


@pytest.fixture(scope="module")
def lm(folder, require_module):
    require_module("tokenizers")
    return qnn.LanguageModel(folder, threads=1)


@pytest.fixture
def copied(folder, tmp_path, require_module):
    require_module("tokenizers")
    return shutil.copytree(folder, tmp_path / "copy")


def whole_feeds(proto, tokens):
    feeds = {"input_ids": tokens[None], "attention_mask": np.ones((1, len(tokens)), np.int64)}
    feeds["position_ids"] = np.arange(len(tokens))[None]
    empty = np.zeros((1, 2, 0, 16), np.float32)
    return {port.name: feeds.get(port.name, empty) for port in proto.graph.input}


def in_chunks(sequence, ends):
    return [sequence.feed(TOKENS[a:b]) for a, b in itertools.pairwise([0, *ends])]


@pytest.mark.parametrize(
    ("build", "exporter"),
    [
        (four_bit_decoder, "genai"),
        (plain_decoder, "optimum"),
        (four_bit_decoder, "transformers.js"),
    ],
)
def test_logits_have_the_same_bits_however_tokens_are_fed(build, exporter, tmp_path):
    proto = build()
    write_folder(tmp_path, proto, exporter)
    feeds = whole_feeds(proto, TOKENS)
    expected = qnn.compile(proto, threads=1).run(feeds)["logits"][0]
    # Further on, a last bit may have moved one of ONNX Runtime's activations by a step.
    np.testing.assert_allclose(expected[:4], peer(proto, feeds)["logits"][0, :4], atol=1e-3)
    chunks = np.unique(np.random.default_rng(1).integers(1, len(TOKENS), 20))
    for threads, ends in [(1, range(1, 331)), (2, [330]), (3, chunks)]:
        lm = qnn.LanguageModel(tmp_path, threads=threads)
        np.testing.assert_array_equal(in_chunks(lm.sequence(), ends), expected[np.array(ends) - 1])


def test_text_has_one_position_on_all_three_axes(tmp_path):
    proto = plain_decoder()
    expected = peer(proto, whole_feeds(proto, TOKENS[:5]))["logits"][0, [2, 4]]
    for node in proto.graph.node:
        node.input[:] = ["last" if name == "position_ids" else name for name in node.input]
    proto.graph.initializer.append(onnx.numpy_helper.from_array(np.array(2), "two"))
    proto.graph.node.insert(0, onnx.helper.make_node("Gather", ["position_ids", "two"], ["last"]))
    (port,) = [port for port in proto.graph.input if port.name == "position_ids"]
    port.type.tensor_type.shape.dim.insert(0, onnx.TensorShapeProto.Dimension(dim_value=3))
    lm = qnn.LanguageModel(write_folder(tmp_path, proto, "optimum"), threads=1)
    np.testing.assert_allclose(in_chunks(lm.sequence(), [3, 5]), expected, atol=1e-3)
    feeds = made_up_call(input_specs(proto), {"input_ids": (1, 2)}, tmp_path / "model.onnx")
    assert feeds["position_ids"].tolist() == [[[0, 1]]] * 3


def test_a_sequence_that_outgrows_its_rotary_angles_is_read_again(tmp_path):
    proto = with_two_angle_tables(four_bit_decoder(layers=1), 300)
    write_folder(tmp_path, proto, "optimum")
    rotary = {"original_max_position_embeddings": 300, "long_factor": [3]}
    (tmp_path / "config.json").write_text(json.dumps({"rope_scaling": rotary}))
    lm, ends = qnn.LanguageModel(tmp_path, threads=1), [299, 300, 301, 330]
    stepped = in_chunks(lm.sequence(), ends)
    np.testing.assert_array_equal(stepped, [lm.sequence().feed(TOKENS[:end]) for end in ends])
    expected = [peer(proto, whole_feeds(proto, TOKENS[:end]))["logits"][0, -1] for end in ends]
    np.testing.assert_allclose(stepped, expected, atol=0.01 * np.abs(expected).max())

    (tmp_path / "config.json").unlink()
    (tmp_path / "genai_config.json").write_text('{"model": {"type": "phi3"}}')
    assert Folder(tmp_path).short_context == 4096


def test_a_decoder_that_was_converted_to_float16_does_not_overflow(tmp_path):
    table, head = (300 * floats(64, 32)).astype(np.float16), floats(32, 64).astype(np.float16)
    text = """(int64[1, length] input_ids) => (float[1, length, 64] logits) {
        rows = Gather(table, input_ids)
        x = Cast<to=10>(rows)
        two = Constant<value=float16 {16384}>()
        squares = Pow(x, two)
        mean = ReduceMean(squares, last)
        root = Sqrt(mean)
        normed = Div(x, root)
        narrow = MatMul(normed, head)
        logits = Cast<to=1>(narrow)
    }"""
    proto = onnx_text.model(text, table=table, head=head, last=[-1])
    write_folder(tmp_path, proto, "transformers.js")
    row = table[5].astype(float)
    logits = qnn.LanguageModel(tmp_path, threads=1).sequence().feed([9, 5])
    np.testing.assert_allclose(logits, row / np.sqrt((row**2).mean()) @ head, atol=1e-4)


def test_a_stream_has_the_same_bits_on_every_target():
    proto = four_bit_decoder(layers=1)
    results = set()
    for target in targets.runnable():
        stream = qnn.compile(proto, target=target, threads=2).stream()
        for begin, end in [(0, 19), (19, 20)]:
            mask = np.ones((1, end), np.int64)
            logits = stream.run({"input_ids": TOKENS[None, begin:end], "attention_mask": mask})
        results.add(logits["logits"].tobytes())
    assert len(results) == 1


def test_a_saved_decoder_streams_in_python_and_in_c(require_tool, tmp_path):
    model = qnn.compile(four_bit_decoder(layers=1), threads=1)
    model.save(tmp_path / "m.qnn")
    model.save(tmp_path / "m.o")
    stream = qnn.load(tmp_path / "m.qnn").stream()
    for begin, end in [(0, 2), (2, 3)]:
        feeds = {"input_ids": [[5, 6, 7][begin:end]], "attention_mask": [[1] * end]}
        logits = stream.run(feeds)["logits"]
    (tmp_path / "main.c").write_text("""
        #include <stdio.h>
        #include "m.h"
        int main(void) {
          m_model *model;
          m_stream *stream;
          m_buffer outputs[M_OUTPUT_COUNT] = {0};
          if (m_create(2, &model) || m_stream_create(model, NULL, 0, &stream)) return 1;
          int64_t tokens[] = {5, 6, 7}, mask[] = {1, 1, 1};
          for (int past = 0; past < 3; past += 2) {
            /* The batch, the new tokens, all tokens, the first cache's length, a head's size. */
            int64_t sizes[] = {1, past ? 1 : 2, past ? 3 : 2, 0, 16};
            const void *inputs[] = {tokens + past, mask, NULL, NULL};
            if (m_stream_run(stream, sizes, inputs, outputs)) return 1;
          }
          fwrite(outputs[0].data, sizeof(float), 64, stdout);
        }""")
    files = (tmp_path / name for name in ("main", "main.c", "m.o"))
    assert run(toolchains.native(require_tool).build(*files)) == logits.tobytes()


@pytest.mark.parametrize(("build", "caches"), [(four_bit_decoder, 4), (plain_decoder, 2)])
def test_caches_are_kept(build, caches):
    program = qnn.lower(qnn.import_model(build()), to="vector").body.operations
    assert len(program[len(program) - 1].attributes["qnn.kept"]) == caches


def test_a_plain_cache_gives_the_same_results_outside_a_stream():
    proto = plain_decoder()
    model, feeds = qnn.compile(proto, threads=1), whole_feeds(proto, TOKENS[:9])
    feeds = {name: np.repeat(array, 2, 0) for name, array in feeds.items()}
    feeds["input_ids"][1] += 1
    stream = model.stream()
    for _ in range(2):
        outputs, expected = model.run(feeds), peer(proto, feeds)
        assert_close(outputs, expected, atol=1e-3)
        streamed = stream.run({spec.name: feeds[spec.name] for spec in stream.inputs})
        np.testing.assert_array_equal(streamed["logits"], outputs["logits"])
        feeds |= {f"past_key_values.0.{x}": outputs[f"present.0.{x}"] for x in ("key", "value")}
        feeds["attention_mask"] = np.ones((2, 18), np.int64)
        feeds["position_ids"] = feeds["position_ids"] + 9


def test_only_the_last_token_meets_the_vocabulary_and_layers_share_code():
    def steps(layers):
        proto = four_bit_decoder(layers)
        model = compile_model(proto, threads=1, last_of="logits")
        return timing.steps(model, whole_feeds(proto, TOKENS[:50]))

    shallow, deep = steps(3), steps(7)
    assert [step.macs for step in shallow if step.kind == "blocks"][-1] == 96 * 64
    assert len({step.kernel for step in deep}) == len({step.kernel for step in shallow})


def test_a_copy_goes_on_by_itself_and_an_error_changes_nothing(lm):
    sequence = lm.sequence()
    sequence.feed(TOKENS[:30])
    other = sequence.copy()
    other.feed(TOKENS[:50])
    copy.copy(sequence).feed(TOKENS[:3])
    for bad, cause in [
        ([], "one or more token ids"),
        ("text", "one or more token ids"),
        ([[1], [2, 3]], "one or more token ids"),
        ([1, 64], "64 is not in the vocabulary"),
        ([-1], "-1 is not in the vocabulary"),
        ([1] * CONTEXT, "430 tokens do not fit the context of 400"),
    ]:
        with pytest.raises(qnn.QnnError, match=cause):
            sequence.feed(bad)
    np.testing.assert_array_equal(sequence.feed(TOKENS[30]), lm.sequence().feed(TOKENS[:31]))
    assert (len(sequence), len(other)) == (31, 80)


def greedy(lm, text, count):
    sequence, tokens = lm.sequence(), [WORDS.index(word) for word in text.split()]
    words = []
    for _ in range(count):
        tokens = [int(sequence.feed(tokens).argmax())]
        words.append(WORDS[tokens[0]])
    return " ".join(words)


def test_generate_applies_the_template(lm):
    expected = greedy(lm, "<user> w1 w2 <bot>", 12)
    assert "".join(lm.generate("w1 w2", max_tokens=12)) == expected
    assert "".join(lm.generate([{"role": "user", "content": "w1 w2"}], 12)) == expected
    assert "".join(lm.generate("w1 w2", 12, chat=False)) == " " + greedy(lm, "w1 w2", 12)
    stop = expected[9:16]
    assert "".join(lm.generate("w1 w2", 12, stop=stop)) == expected[: expected.index(stop)]


def test_generate_ends_at_an_end_token_or_with_the_context(lm, copied):
    words = greedy(lm, "<user> w3 <bot>", 6).split()
    answer = qnn.LanguageModel(copied, threads=1, context=8).generate("w3")
    assert ("".join(answer).split(), answer.filled_context) == (words, True)
    ends = {"eos_token_id": [WORDS.index(words[3])]}
    (copied / "generation_config.json").write_text(json.dumps(ends), "utf-8-sig")
    answer = qnn.LanguageModel(copied, threads=1).generate("w3")
    assert "".join(answer).split() == words[: words.index(words[3])]


def test_a_seed_repeats_an_answer(lm):
    first, again, other = (
        "".join(lm.generate("w1", 20, temperature=5, seed=seed)) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [0, 1, 0, 0]),
        ({"temperature": 1}, [0.15, 0.5, 0.3, 0.05]),
        ({"temperature": 0.5}, [0.0616, 0.6849, 0.2466, 0.0068]),
        ({"top_k": 2}, [0, 0.625, 0.375, 0]),
        ({"top_p": 0.85}, [0.1579, 0.5263, 0.3158, 0]),
        ({"min_p": 0.5}, [0, 0.625, 0.375, 0]),
        ({"repetition_penalty": 2}, [0, 0, 1, 0]),
    ],
)
def test_sampling(options, shares):
    names = ["temperature", "top_k", "top_p", "min_p", "repetition_penalty"]
    sampler = Sampler(
        Config(values={"do_sample": False, "top_k": 1}), 0, **(dict.fromkeys(names) | options)
    )
    logits = np.log([0.15, 0.5, 0.3, 0.05])
    drawn = np.bincount([sampler.choose(logits, [1]) for _ in range(2000)], minlength=4) / 2000
    np.testing.assert_allclose(drawn, shares, atol=0.03)
    assert list(drawn == 0) == [share == 0 for share in shares]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"prompt": "w1 " * CONTEXT}, "402 tokens, and the context holds 400"),
        ({"prompt": "", "chat": False}, "the prompt is empty"),
        ({"prompt": ""}, "the prompt is empty"),
        ({"prompt": []}, "the prompt is empty"),
        ({"prompt": b"w1"}, "must be a text, or a list of messages"),
        ({"prompt": "\udcff"}, "not valid text"),
        ({"prompt": "w1", "top_p": 0}, "top_p must be above 0"),
        ({"prompt": "w1", "temperature": float("nan")}, "temperature must be"),
        ({"prompt": "w1", "max_tokens": -1}, "max_tokens must be"),
        ({"prompt": "w1", "seed": -1}, "seed must be"),
        ({"prompt": "w1", "stop": ""}, "none empty"),
    ],
)
def test_a_bad_request_fails_at_once(lm, arguments, cause):
    with pytest.raises(qnn.QnnError, match=cause):
        lm.generate(**arguments)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.onnx", None, "model.onnx is missing, though genai_config.json names it"),
        ("tokenizer.json", None, "tokenizer.json is missing"),
        ("tokenizer.json", "{", "tokenizer.json is damaged"),
        ("genai_config.json", "{", "genai_config.json is damaged"),
        ("genai_config.json", '{"search": {"top_k": "5"}}', "genai_config.json: top_k is '5'"),
        (
            "config.json",
            '{"eos_token_id": ["2"]}',
            "/config.json: eos_token_id is .*without quotes",
        ),
        (
            "chat_template.jinja",
            "{{ raise_exception('no users') if messages }}",
            "chat template.*no users",
        ),
        ("chat_template.jinja", "Entry not found", "chat_template.jinja is damaged.*messages out"),
        ("chat_template.jinja", "", "chat_template.jinja is damaged"),
        (
            "chat_template.jinja",
            "\n{% for m in messages",
            r"chat_template.jinja is damaged \(line 2",
        ),
        ("chat_template.jinja", "{{ messages.append(1) }}", "chat template.*unsafe"),
    ],
)
def test_a_broken_folder_names_the_file(copied, name, content, cause):
    (copied / name).unlink() if content is None else (copied / name).write_text(content)
    with pytest.raises(qnn.QnnError, match=cause):
        qnn.LanguageModel(copied, threads=1).generate("w1")


def test_whole_numbers_may_be_written_with_a_point(tmp_path):
    (tmp_path / "model.onnx").touch()
    (tmp_path / "config.json").write_text('{"n_positions": 1e3, "eos_token_id": [2.0, 5]}')
    assert (Folder(tmp_path).context, Folder(tmp_path).end_tokens) == (1000, {2, 5})


@pytest.mark.parametrize("saved", [b"a\nb", b"a\nb\n", b"\xef\xbb\xbfa\r\nb\r\n\r\n"])
def test_a_prompt_on_standard_input_loses_what_editors_add(saved, copied, monkeypatch, capsys):
    (copied / "chat_template.jinja").write_text("{{ raise_exception(messages[0].content|tojson) }}")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert main(["generate", str(copied), "-", "--threads", "1"]) == 1
    assert capsys.readouterr().err.endswith(': "a\\nb"\n')


def test_what_is_no_decoder_is_refused(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "all/cpu/int4")
    (tmp_path / "empty").mkdir()
    for arguments, cause in [
        ([tmp_path / "all"], "give one of .*all/cpu/int4$"),
        ([tmp_path / "none"], "does not exist"),
        ([tmp_path / "empty"], "holds no .onnx file; export"),
        ([folder, 1, CONTEXT + 1], "has 400 positions"),
    ]:
        with pytest.raises(qnn.QnnError, match=cause):
            qnn.LanguageModel(*arguments)


def test_the_command_streams_text_and_reports_its_speed(lm, folder, capsys):
    assert main(["generate", str(folder), "w5", "--system", "w6", "--max-tokens", "5"]) == 0
    out, err = capsys.readouterr()
    assert out == greedy(lm, "<system> w6 <user> w5 <bot>", 5) + "\n"
    assert "read 5 tokens at" in err and "wrote 5 at" in err and "tokens/s" in err


def test_other_commands_make_up_a_decoders_inputs(tmp_path):
    path = write_folder(tmp_path, four_bit_decoder(layers=1), "optimum") / "model.onnx"
    (tmp_path / "config.json").write_text('{"hidden_size": 96, "num_attention_heads": 6}')
    assert main(["verify", str(path), "--threads", "1"]) == 0
    step = {"input_ids": (1, 2), "attention_mask": (None, 9)}
    feeds = made_up_call(input_specs(plain_decoder()), step, path)
    assert feeds["attention_mask"].tolist() == [[1] * 9]
    assert feeds["position_ids"].tolist() == [[7, 8]]
    assert feeds["past_key_values.0.value"].shape == (1, 2, 7, 16)
