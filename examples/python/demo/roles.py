"""The three actors. Each runs in a worker process of its own."""

import random

import model
import paging
import torch
from transformers import PreTrainedConfig

import muster
from muster import kvcache, weights


class Trainer:
    """The only worker that reads the checkpoint."""

    def __init__(self, name: str) -> None:
        self.model = model.load(name)
        self.endpoint = muster.current_worker().open_endpoint()
        self.publication = weights.publish(self.endpoint, 0, self.model.state_dict())

    def offer(self) -> weights.Offer:
        return self.publication.offer

    def step(self, tokens: list[int]) -> float:
        """Trains on the tokens, publishes the next version, and returns the loss."""
        batch = torch.tensor([tokens])
        loss = self.model(batch, labels=batch).loss
        loss.backward()
        self.publication.retire()  # Published tensors must not change.
        torch.optim.SGD(self.model.parameters(), lr=1e-3).step()
        self.model.zero_grad()
        self.publication = weights.publish(self.endpoint, self.offer().version + 1, self.model.state_dict())
        return float(loss.detach())

    def logits(self, tokens: list[int]) -> torch.Tensor:
        return model.next_logits(self.model, tokens)


class Server:
    """Starts from the model's config alone, and receives its weights."""

    role: kvcache.Role

    def __init__(self, config: PreTrainedConfig) -> None:
        self.model = model.without_weights(config)
        endpoint = muster.current_worker().open_endpoint()
        self.receiver = weights.Receiver(endpoint, self.model)
        self.cache = kvcache.Engine(self.role, endpoint=endpoint).allocate(paging.layout(config))

    def stage(self, offer: weights.Offer) -> weights.Result:
        return self.receiver.stage(offer)

    def commit(self) -> int | None:
        return self.receiver.commit()

    def logits(self, tokens: list[int]) -> torch.Tensor:
        return model.next_logits(self.model, tokens)


class Prefill(Server):
    role = "prefill"

    def run(self, request: str, prompt: list[int]) -> int:
        """Runs the prompt, and returns the first token. Each layer's cache moves while the next is computed."""
        blocks = list(range(paging.blocks_for(len(prompt))))
        with self.cache.push(request, blocks, muster.Peer("decode"), tokens=len(prompt)) as departure:
            logits = model.next_logits(self.model, prompt, paging.BlockWriter(self.cache, blocks, departure.write))
            departure.wait()
        return int(logits.argmax())


class Decode(Server):
    """Is told how long the prompt is, and never what it says."""

    role = "decode"

    def receive(self, request: str, length: int) -> tuple[list[int], kvcache.Result]:
        """Takes a request into scattered blocks, as a pool that has been in use would have free."""
        blocks = random.Random(request).sample(range(0, paging.BLOCKS, 2), paging.blocks_for(length))
        return blocks, self.cache.receive(request, blocks, muster.Peer("prefill"), tokens=length)

    def generate(self, blocks: list[int], length: int, first: int, count: int) -> tuple[list[int], list[int]]:
        """Returns the answer, and every token that the model was fed on the way."""
        past = paging.read_blocks(self.cache, blocks, length)
        answer: list[int] = [first]
        fed: list[int] = []
        with self.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: fed.extend(ids[0].flatten().tolist())):
            while len(answer) < count:
                answer.append(int(model.next_logits(self.model, answer[-1:], past).argmax()))
        return answer, fed
