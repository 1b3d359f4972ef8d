"""`make test-demo-python` runs this, on the same model as the demo."""

import os

import main
import pytest
import roles
import torch

from muster import kvcache


class DamagedDecode(roles.Decode):
    def receive(self, request: str, length: int) -> tuple[list[int], kvcache.Result]:
        blocks, result = super().receive(request, length)
        torch.manual_seed(0)
        for tensor in self.cache.tensors:
            tensor[blocks[1]].normal_(std=10)
        return blocks, result


def test_the_comparison_fails_when_one_block_is_damaged(monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    monkeypatch.setattr(roles, "Decode", DamagedDecode)
    with pytest.raises(SystemExit, match="the tokens differ"):
        main.main(os.environ.get("MODEL", ""))
    printed = capsys.readouterr().out
    assert "answer:" in printed
    assert "tokens match" not in printed
