"""python generate.py MODEL TOKENIZER PROMPT [SETTING ...]"""

import sys

import numpy as np
from transformers import AutoTokenizer

import glowcfg

MOST_TOKENS = 100

model, tokenizer_name, prompt, *settings = sys.argv[1:]
network = glowcfg.compile(model, glowcfg.compose(settings))
tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)

# The cache has the keys and values of earlier tokens, as [batch, heads, tokens, size]. It starts empty.
cache = {
    name: np.zeros((1, spec.dims[1], 0, spec.dims[3]), spec.dtype)
    for name, spec in network.inputs.items()
    if name.startswith("past_key_values.")
}
tokens, seen = tokenizer.encode(prompt), 0
for _ in range(MOST_TOKENS):
    inputs = {"input_ids": [tokens[seen:]], "attention_mask": [[1] * len(tokens)], **cache}
    if "position_ids" in network.inputs:
        inputs["position_ids"] = [list(range(seen, len(tokens)))]
    outputs = network.run(inputs)
    cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
    seen = len(tokens)
    tokens.append(int(outputs["logits"][0, -1].argmax()))
    if tokens[-1] == tokenizer.eos_token_id:
        break
print(tokenizer.decode(tokens, skip_special_tokens=True))
