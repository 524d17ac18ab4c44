"""Real models with random weights. Each step's result is the same in every process."""

from collections.abc import Callable
from typing import Any

import torch
import torchvision
import transformers

# Takes a step's number and a batch size, and returns a tensor that depends on all that it did.
Step = Callable[[int, int], Any]
LENGTHS = (1024, 384, 896, 512, 768, 256, 960, 640)


def trainer(model: Any, loss_of: Callable[[int, int], Any]) -> Step:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step(number: int, batch: int) -> Any:
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            loss = loss_of(number, batch)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def gpt2() -> Step:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).train()

    def loss_of(number: int, batch: int) -> Any:
        tokens = torch.randint(50257, (batch, LENGTHS[number % len(LENGTHS)]))
        return model(tokens, labels=tokens).loss

    return trainer(model, loss_of)


def llama() -> Step:
    config = transformers.LlamaConfig(
        hidden_size=2048, intermediate_size=5632, num_hidden_layers=12, num_attention_heads=16
    )
    model = transformers.LlamaForCausalLM(config).to(torch.bfloat16).eval()

    def step(number: int, batch: int) -> Any:
        prompt = torch.randint(32000, (batch, LENGTHS[number % len(LENGTHS)]))
        return model.generate(prompt, min_new_tokens=8, max_new_tokens=8, pad_token_id=0)[
            :, -8:
        ].sum()

    return step


def resnet50() -> Step:
    model = torchvision.models.resnet50()

    def loss_of(_number: int, batch: int) -> Any:
        scores = model(torch.randn(batch, 3, 224, 224))
        return -scores.float().log_softmax(1)[:, 0].mean()

    return trainer(model, loss_of)


# Each with the batch size that is timed.
WORKLOADS: dict[str, tuple[Callable[[], Step], int]] = {
    "GPT-2 training": (gpt2, 12),
    "Llama decoding": (llama, 32),
    "ResNet-50 training": (resnet50, 128),
}
