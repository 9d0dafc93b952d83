import pytest
import torch
from support import assemble
from torch.nn.functional import scaled_dot_product_attention
from torch.testing import assert_close


def literal_encoder(encoder, history, window, c, heads, alpha):
    """The paper's equations for one history, with a real FFT and every position."""
    padding = window - len(history)
    items = torch.tensor([0] * padding + history)
    visible = torch.ones(window, window).tril().bool() & (items != 0)
    x = encoder.norm(encoder.items(items) + encoder.positions.weight)
    for block in encoder.blocks:
        spectrum = torch.fft.rfft(x, dim=0)
        spectrum[c // 2 + 1 :] = 0
        low = torch.fft.irfft(spectrum, n=window, dim=0)
        filtered = block.after_rescaler.norm(x + low + block.sqrt_beta**2 * (x - low))
        q, k, v = (
            f(x).view(window, heads, -1).transpose(0, 1)
            for f in (block.query, block.key, block.value)
        )
        attended = scaled_dot_product_attention(q, k, v, torch.where(visible, 0.0, -1e4))
        attended = block.after_attention.norm(x + block.output(attended.transpose(0, 1).flatten(1)))
        x = alpha * filtered + (1 - alpha) * attended
        x = block.after_feed_forward.norm(x + block.feed_forward(x))
    return encoder.items.weight @ x[-1]


@pytest.mark.parametrize(("window", "c"), [(8, 1), (8, 3), (9, 4), (8, 9)])
def test_bsarec_equals_its_papers_equations(toy, window, c):
    settings = {"MAX_ITEM_LIST_LENGTH": window, "c": c, "n_heads": 2, "alpha": 0.6}
    trainer, train_data, *_ = assemble("BSARec", **settings)
    model, batch = trainer.model.eval(), train_data.dataset[:30]
    with torch.no_grad():
        expected = [
            literal_encoder(model.encoder, items[:length].tolist(), window, c, 2, 0.6)
            for items, length in zip(batch["item_id_list"], batch["item_length"], strict=True)
        ]
        scores = model.full_sort_predict(batch)
        assert_close(scores, torch.stack(expected), atol=1e-4, rtol=1e-4)
        assert_close(model.predict(batch), scores[torch.arange(30), batch["item_id"]])
