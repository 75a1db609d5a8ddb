"""SmolLM2-135M-Instruct behind llama.cpp's OpenAI-compatible server, on loopback."""

import contextlib
import itertools
import json
import re
import socket
import subprocess
import time

from filelock import FileLock

from envhost_cli import conda
from harness.service import answer_of
from harness.tools import conda_program, model_folder

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextlib.contextmanager
def llama_server(log, port=0, flags=()):
    """Yields the base URL."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    line = [conda_program("llama-server", "llama.cpp"), "--model", weights(), "--alias", MODEL]
    line += [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--parallel",
        "1",
        "--threads",
        "1",
        "--no-warmup",
        "--ctx-size",
        "8192",
        *flags,
    ]
    with log.open("wb") as output, subprocess.Popen(line, stdout=output, stderr=output) as server:
        try:
            while not answer_of(f"http://127.0.0.1:{port}/health"):
                assert server.poll() is None, log.read_text()
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def logged_calls(log):
    """Each completion in the log of a server that has `--verbose`, as its request's messages and then its reply."""
    lines = re.findall(r"log_server_r\w*: (?:request|response): +(.*)", log.read_text(errors="replace"))
    bodies = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
    pairs = itertools.pairwise(bodies)
    return [[*sent["messages"], answer["choices"][0]["message"]] for sent, answer in pairs if "choices" in answer]


def weights():
    """The publisher's weights as a GGUF file, which is made on first use."""
    path = conda.cache_dir() / "smollm2-135m-instruct-q8.gguf"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        if not path.exists():
            convert(path.with_suffix(".part"))
            path.with_suffix(".part").rename(path)
    return path


def convert(target):
    import gguf

    source = model_folder(MODEL)
    config = json.loads((source / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in tensors(source / "model.safetensors", config["hidden_size"] // config["num_attention_heads"]):
        kind = gguf.GGMLQuantizationType.Q8_0 if values.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer, source):
    import gguf

    tokenizer = json.loads((source / "tokenizer.json").read_text())
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if each in special else gguf.TokenType.NORMAL for each in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer)


def tensors(path, head_size):
    """Each tensor in float32. llama.cpp rotates neighbouring rows of a query or key head, not its two halves."""
    import numpy
    import safetensors

    for name, stored in safetensors.deserialize(path.read_bytes()):
        assert stored["dtype"] == "BF16"
        bits = numpy.frombuffer(stored["data"], numpy.uint16).astype(numpy.uint32) << 16
        values = bits.view(numpy.float32).reshape(stored["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = values.reshape(-1, 2, head_size // 2, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        yield name, values
