"""Loads a language model and gives it LoRA weights: through Unsloth on a GPU, and through PEFT otherwise."""

import importlib.util
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from envhost.runs.training import Settings, TrainingError
from envhost_agents.training.sample import Tokens

UNSTATED_CONTEXT = 8192
"""The context length to assume if a model's configuration does not state one."""
UNSLOTH_TARGETS = ("q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj")


def chat(instructions: str, text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": text}]


@dataclass(frozen=True)
class LanguageModel:
    """A model with LoRA weights. `network` is a PEFT model, and is the untrained model if its adapter is disabled."""

    network: Any
    tokenizer: Any
    backend: str
    context: int
    """The context length, in tokens."""

    def adapter(self) -> dict[str, torch.Tensor]:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    def prompt(self, instructions: str, text: str) -> Tokens:
        """Return the tokens of the prompt, up to the point where the model's reply starts."""
        if self.tokenizer.chat_template:
            whole = self.tokenizer.apply_chat_template(
                chat(instructions, text), tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        else:
            whole = f"{self.tokenizer.bos_token or ''}{instructions}\n\n{text}\n\nReply:\n"
        tokens = self.encode(whole)
        if len(tokens) >= self.context:
            raise TrainingError(
                f"a prompt has {len(tokens)} tokens, and the model reads {self.context}; choose another"
            )
        return tokens

    def encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False))

    def logits(self, tokens: Tokens, last: int) -> torch.Tensor:
        """Return the logits after each of the `last` tokens: [last, vocabulary]."""
        ids = torch.tensor([tokens], device=self.network.device)
        return self.network(input_ids=ids, logits_to_keep=last, use_cache=False).logits[0, -last:].float()

    def left_padded(self, rows: Sequence[Tokens]) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the rows as one left-padded tensor, and its attention mask."""
        width, device = max(map(len, rows)), self.network.device
        ids = [(self.tokenizer.eos_token_id,) * (width - len(row)) + row for row in rows]
        mask = [[0] * (width - len(row)) + [1] * len(row) for row in rows]
        return torch.tensor(ids, device=device), torch.tensor(mask, device=device)


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


def has_fast_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions. Without them, bfloat16 is slower than float32."""
    return bool(torch.cpu._is_avx512_bf16_supported())


def load_model(settings: Settings) -> LanguageModel:
    usable = has_gpu() and importlib.util.find_spec("unsloth") is not None
    if settings.backend == "unsloth" and not usable:
        raise TrainingError("the unsloth backend needs a GPU and the `unsloth` extra; the peft backend needs neither")
    try:
        return _with_unsloth(settings) if usable and settings.suits_unsloth() else _with_peft(settings)
    except (OSError, ValueError) as error:
        raise TrainingError(f"cannot load the model {settings.model!r}: {error}") from error


def decoder_layers(network: Any) -> tuple[str, Any]:
    """Return the name of the module list that contains the model's layers, and the list itself."""
    count = network.config.num_hidden_layers
    return next(
        (name, module)
        for name, module in network.named_modules()
        if isinstance(module, torch.nn.ModuleList) and len(module) == count
    )


def _trained_layers(network: Any, settings: Settings) -> list[int]:
    return list(range(network.config.num_hidden_layers))[-settings.layers :]


def _context_of(config: Any) -> int:
    return int(getattr(config.get_text_config(), "max_position_embeddings", UNSTATED_CONTEXT))


def _config_of(name: str) -> Any:
    """Return the model's configuration or, for an adapter, the configuration of its base model."""
    from peft import PeftConfig
    from transformers import AutoConfig
    from transformers.utils import find_adapter_config_file

    is_adapter = find_adapter_config_file(name)
    return AutoConfig.from_pretrained(PeftConfig.from_pretrained(name).base_model_name_or_path if is_adapter else name)


def _with_unsloth(settings: Settings) -> LanguageModel:
    from unsloth import FastLanguageModel  # Unsloth patches transformers, so it must be imported first.

    # Unsloth rescales positions if it is given more than the model's context length, and truncates prompts if less.
    context = _context_of(_config_of(settings.model))
    network, tokenizer = FastLanguageModel.from_pretrained(
        model_name=settings.model, max_seq_length=context, load_in_4bit=True, offload_embedding=False
    )
    network = FastLanguageModel.get_peft_model(
        network,
        r=settings.rank,
        lora_alpha=settings.rank,
        lora_dropout=0,
        target_modules=list(UNSLOTH_TARGETS),
        layers_to_transform=_trained_layers(network, settings) if settings.layers else None,
        use_gradient_checkpointing="unsloth",
        random_state=settings.seed % 2**32,
    )
    FastLanguageModel.for_training(network)  # This enables gradient checkpointing. `generate` restores the mode.
    return LanguageModel(network, tokenizer, "unsloth", context)


def _with_peft(settings: Settings) -> LanguageModel:
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, AutoTokenizer

    on_gpu = has_gpu()
    tokenizer = AutoTokenizer.from_pretrained(settings.model)
    network = AutoModelForCausalLM.from_pretrained(settings.model, dtype="auto" if on_gpu else torch.float32)
    if settings.depth:
        _keep_first_layers(network, settings.depth)
    targets = _targets(network, settings)
    torch.manual_seed(settings.seed % 2**32)
    lora = LoraConfig(r=settings.rank, lora_alpha=settings.rank, target_modules=targets, task_type="CAUSAL_LM")
    with warnings.catch_warnings():  # The warning is about merging a head adapter, which training never does.
        warnings.filterwarnings("ignore", "Model has `tie_word_embeddings=True`")
        network = get_peft_model(network.to("cuda" if on_gpu else "cpu"), lora)
    if settings.bfloat16 and not on_gpu:
        _multiply_in_bfloat16(network.get_base_model())
    network.eval()  # Disable dropout, so that samples are scored by the distribution that produced them.
    return LanguageModel(network, tokenizer, "peft", _context_of(network.config))


def _multiply_in_bfloat16(network: Any) -> None:
    """Convert only the frozen matrices. Hidden states stay float32, because bfloat16 would hide their differences."""
    for module in decoder_layers(network)[1].modules():
        if isinstance(module, torch.nn.Linear) and not module.weight.requires_grad:
            module.to(torch.bfloat16)
            module.register_forward_pre_hook(lambda _, given: given[0].bfloat16())
            module.register_forward_hook(lambda _, given, product: product.float())


def _keep_first_layers(network: Any, depth: int) -> None:
    _, layers = decoder_layers(network)
    del layers[depth:]
    network.config.num_hidden_layers = len(layers)
    if kinds := getattr(network.config, "layer_types", None):
        network.config.layer_types = kinds[:depth]


def _targets(network: Any, settings: Settings) -> list[str]:
    from transformers.pytorch_utils import Conv1D

    if settings.adapt == "head":
        return [name for name, module in network.named_modules() if module is network.get_output_embeddings()]
    path, layers = decoder_layers(network)
    return [
        f"{path}.{index}.{name}"
        for index in _trained_layers(network, settings)
        for name, module in layers[index].named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
    ]
