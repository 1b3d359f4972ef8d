"""Keeps a model's keys and values in blocks, as a serving engine does."""

from collections.abc import Callable

import torch
from transformers import DynamicCache, PreTrainedConfig

from muster import kvcache

BLOCKS = 64
BLOCK_TOKENS = 16


def layout(config: PreTrainedConfig) -> kvcache.Layout:
    """Each layer has a K and a V tensor, both [block, token, head, dim]."""
    geometry = kvcache.Geometry(
        layers=config.num_hidden_layers,
        heads=getattr(config, "num_key_value_heads", None) or config.num_attention_heads,
        head_dim=getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads,
        block_tokens=BLOCK_TOKENS,
        dtype=torch.float32,
    )
    return kvcache.Layout.sglang(geometry, BLOCKS)


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_TOKENS)


def slots(blocks: list[int], tokens: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns each token's block, and its place in that."""
    positions = torch.arange(tokens)
    return torch.tensor(blocks)[positions // BLOCK_TOKENS], positions % BLOCK_TOKENS


class BlockWriter(DynamicCache):
    """Puts each layer's keys and values into blocks as soon as the model has computed them, and calls on_layer."""

    def __init__(self, cache: kvcache.Cache, blocks: list[int], on_layer: Callable[[int], None]) -> None:
        super().__init__()
        self.pool, self.blocks, self.on_layer = cache.tensors, blocks, on_layer

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, layer_idx: int, *args: object, **kwargs: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        where = slots(self.blocks, key_states.shape[2])  # transformers has [batch, head, token, dim].
        self.pool[2 * layer_idx][where] = key_states[0].transpose(0, 1)
        self.pool[2 * layer_idx + 1][where] = value_states[0].transpose(0, 1)
        self.on_layer(layer_idx)
        return super().update(key_states, value_states, layer_idx, *args, **kwargs)


def read_blocks(cache: kvcache.Cache, blocks: list[int], tokens: int) -> DynamicCache:
    """Gathers a request's keys and values for transformers, whose attention does not read blocks."""
    where = slots(blocks, tokens)
    gathered = [tensor[where].transpose(0, 1).unsqueeze(0) for tensor in cache.tensors]
    return DynamicCache(zip(gathered[::2], gathered[1::2], strict=True))
