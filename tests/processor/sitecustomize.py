"""For `pytest --softmax`: Python runs this in every process that a test starts."""

import os

import wrapt


@wrapt.when_imported("torch")
def pretend(torch):
    has_bfloat16 = os.environ["TEST_SOFTMAX"] == "bfloat16"
    torch.cpu._is_avx512_bf16_supported = lambda: has_bfloat16
