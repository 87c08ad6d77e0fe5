"""python generate.py MODEL TOKENIZER.json PROMPT [SETTING ...]"""

import sys

import numpy as np
from tokenizers import Tokenizer

import glowcfg

MOST_TOKENS = 100

model, tokenizer_file, prompt, *settings = sys.argv[1:]
network = glowcfg.compile(model, glowcfg.compose(settings))
tokenizer = Tokenizer.from_file(tokenizer_file)
special = {token for token, added in tokenizer.get_added_tokens_decoder().items() if added.special}

# The cache has the keys and values of earlier tokens, as [batch, heads, tokens, size]. It starts empty.
cache = {
    name: np.zeros((1, spec.dims[1], 0, spec.dims[3]), spec.dtype)
    for name, spec in network.inputs.items()
    if name.startswith("past_key_values.")
}
tokens, seen = tokenizer.encode(prompt).ids, 0
for _ in range(MOST_TOKENS):
    inputs = {"input_ids": [tokens[seen:]], "attention_mask": [[1] * len(tokens)], **cache}
    if "position_ids" in network.inputs:
        inputs["position_ids"] = [list(range(seen, len(tokens)))]
    outputs = network.run(inputs)
    cache = {name: outputs[name.replace("past_key_values", "present")] for name in cache}
    seen = len(tokens)
    tokens.append(int(outputs["logits"][0, -1].argmax()))
    if tokens[-1] in special:  # such as the end of the text
        break
print(tokenizer.decode(tokens))
