"""The language model. Nothing here knows of Muster."""

import torch
from transformers import AutoModelForCausalLM, GenerationConfig, PreTrainedConfig, PreTrainedModel
from transformers.initialization import no_init_weights
from transformers.utils import logging

DEFAULT = "HuggingFaceTB/SmolLM2-135M-Instruct"
FALLBACK = "distilbert/distilgpt2"

logging.disable_progress_bar()
logging.set_verbosity_error()
# Four processes share the machine. With equal thread counts they also add in the same order, and so get equal bits.
torch.set_num_threads(1)


def load(name: str) -> PreTrainedModel:
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    model.generation_config = GenerationConfig()  # A model may bring penalties, and a token to stop at.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()  # A mapped file may be unaligned, and some BLAS libraries then round differently.
    return model


def load_default() -> PreTrainedModel:
    try:
        return load(DEFAULT)
    except OSError as error:
        print(f"{DEFAULT} is not available, so {FALLBACK} takes its place: {str(error).splitlines()[0]}")
        return load(FALLBACK)


def without_weights(config: PreTrainedConfig) -> PreTrainedModel:
    """Builds a model of NaNs, so that any parameter that fails to arrive spoils the output."""
    with no_init_weights():
        model: PreTrainedModel = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    model.tie_weights()
    for parameter in model.parameters():
        parameter.requires_grad_(False).fill_(torch.nan)
    model.eval()
    return model


def greedy(model: PreTrainedModel, prompt: list[int], count: int) -> list[int]:
    """Decodes in this process alone, with transformers' own loop and cache."""
    output = model.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=count)  # type: ignore[operator]
    return list(output[0, len(prompt) :].tolist())


@torch.no_grad()
def next_logits(model: PreTrainedModel, tokens: list[int], past: object = None) -> torch.Tensor:
    """Scores the token that follows these. past holds the keys and values of any tokens before them, and gains theirs."""
    logits: torch.Tensor = model(torch.tensor([tokens]), cache=past, logits_to_keep=1).logits
    return logits[0, -1]
